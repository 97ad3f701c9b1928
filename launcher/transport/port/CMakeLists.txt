hvdrun_component(launcher/transport/port
  SOURCES
    port_route.cc
  USES launcher/transport/carrier)
