hvdrun_component(launcher/transport/dial_back
  SOURCES
    dial_back.cc
    dial_back_listener.cc
  USES launcher/transport/carrier)
