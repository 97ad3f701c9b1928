hvdrun_component(launcher/agent/standby
  SOURCES
    standby.cc
    standbys.cc
  USES launcher/agent/processes)
