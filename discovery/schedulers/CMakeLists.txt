hvdrun_component(discovery/schedulers
  SOURCES
    allocation.cc
    mpijob.cc
    slurm.cc
    variables.cc
  USES discovery/hostfile)
