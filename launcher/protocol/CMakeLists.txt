add_subdirectory(sync)

hvdrun_component(launcher/protocol
  SOURCES
    account.cc
    agent_process.cc
    channel.cc
    connect_failure.cc
    environment.cc
    limits.cc
    mpi_flavor.cc
    mpi_plan.cc
    signal_name.cc
    task_identity.cc
    tcp.cc
    tls_identity.cc
    tls_tunnel.cc
  USES base contract device_probe rendezvous_server
  LINKS hvdrun_mbedtls)
