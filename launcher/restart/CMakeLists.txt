hvdrun_component(launcher/restart
  SOURCES
    host_selection.cc
    host_supply.cc
    lost_time.cc
    restart_rules.cc
  USES launcher/hosts)
