hvdrun_component(launcher/agent/mpi
  SOURCES
    commands.cc
    handover.cc
    host.cc
    installation.cc
    lifeline.cc
    rank.cc
  USES launcher/agent/network)
