hvdrun_component(launcher/stall
  SOURCES
    stall_watch.cc
  USES launcher/inspection launcher/spec)
