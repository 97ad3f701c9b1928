hvdrun_component(launcher/mpi
  SOURCES
    tasks.cc
  USES launcher/job)
