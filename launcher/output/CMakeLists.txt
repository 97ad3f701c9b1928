hvdrun_component(launcher/output
  SOURCES
    async_writer.cc
    console.cc
    input_relay.cc
    line_merger.cc
    log_folder.cc
    torchrun_logs.cc
  USES launcher/spec
  LINKS Threads::Threads)
