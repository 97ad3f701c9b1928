hvdrun_component(launcher/transport/exec
  SOURCES
    exec_route.cc
    scheduler_route.cc
  USES launcher/transport/dial_back)
