hvdrun_component(launcher/inspection
  SOURCES
    inspector.cc
  USES launcher/protocol)
