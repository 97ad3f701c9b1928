hvdrun_component(launcher/transport/local
  SOURCES
    local.cc
  USES discovery/schedulers launcher/transport/carrier)
