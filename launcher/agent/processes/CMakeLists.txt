hvdrun_component(launcher/agent/processes
  SOURCES
    descendants.cc
    error_file.cc
    forked_call.cc
    health_check.cc
    keeper.cc
    out_of_memory.cc
    process.cc
    process_table.cc
    program_fault.cc
    rank_stop.cc
    recipients.cc
    scratch.cc
    spawn.cc
    stderr_tail.cc
    warning_signals.cc
  USES launcher/protocol)
