hvdrun_component(launcher/agent/network
  SOURCES
    address_check.cc
    commands.cc
    firewall_watch.cc
    pending_connects.cc
    ports.cc
    tcp_exchange.cc
    tcp_table.cc
    worker_notifier.cc
  USES launcher/agent/processes)
