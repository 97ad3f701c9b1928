hvdrun_component(runtime/bootstrap
  SOURCES
    direct_bootstrap.cc
    handshake.cc
    mpi_bootstrap.cc
    round.cc
    starter.cc
    store_bootstrap.cc
  USES rendezvous_server runtime/cpu runtime/network/mpi)
