hvdrun_component(launcher/transport/srun
  SOURCES
    srun_route.cc
  USES launcher/transport/dial_back)
