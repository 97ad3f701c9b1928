hvdrun_component(launcher/agent/network
  SOURCES
    address_check.cc
    call.cc
    commands.cc
    notices.cc
    ports.cc
  USES launcher/agent/processes)
