hvdrun_component(launcher/protocol
  SOURCES
    account.cc
    channel.cc
    connect_failure.cc
    environment.cc
    mpi_flavor.cc
    mpi_plan.cc
    signal_name.cc
    tcp.cc
    tls_identity.cc
    tls_tunnel.cc
  USES base contract device_probe rendezvous_server)

# The agent needs only glibc, so its TLS is linked statically. OpenSSL would triple its size.
foreach(name mbedtls mbedx509 mbedcrypto)
  find_library(HVDRUN_${name} lib${name}.a REQUIRED)
  target_link_libraries(hvdrun_launcher_protocol PRIVATE ${HVDRUN_${name}})
endforeach()
