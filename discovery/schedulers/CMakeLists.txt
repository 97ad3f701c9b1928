hvdrun_component(discovery/schedulers
  SOURCES
    allocation.cc
  USES discovery/hostfile)
