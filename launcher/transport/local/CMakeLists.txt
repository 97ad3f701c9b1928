hvdrun_component(launcher/transport/local
  SOURCES
    local.cc
  USES launcher/transport/carrier)
