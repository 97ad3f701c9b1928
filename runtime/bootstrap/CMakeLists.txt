hvdrun_component(runtime/bootstrap
  SOURCES
    admission.cc
    direct_bootstrap.cc
    handshake.cc
    key_agreement.cc
    mpi_bootstrap.cc
    round.cc
    shared_key.cc
    starter.cc
    store_bootstrap.cc
  USES rendezvous_server runtime/cpu runtime/network/mpi)
