hvdrun_component(launcher/output
  SOURCES
    async_writer.cc
    bar_rows.cc
    console.cc
    input_relay.cc
    line_merger.cc
    log_folder.cc
    screen.cc
    screen_text.cc
    torchrun_logs.cc
  USES launcher/spec
  LINKS Threads::Threads)
