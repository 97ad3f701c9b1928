hvdrun_component(launcher/agent/network
  SOURCES
    address_check.cc
    call.cc
    commands.cc
    firewall_watch.cc
    notices.cc
    pending_connects.cc
    ports.cc
    tcp_table.cc
  USES launcher/agent/processes)
