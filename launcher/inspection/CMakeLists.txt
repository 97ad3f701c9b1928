hvdrun_component(launcher/inspection
  SOURCES
    inspector.cc
    place_text.cc
  USES launcher/protocol)
