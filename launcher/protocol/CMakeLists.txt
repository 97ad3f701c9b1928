hvdrun_component(launcher/protocol
  SOURCES
    account.cc
    channel.cc
    connect_failure.cc
    crypto.cc
    environment.cc
    mpi_flavor.cc
    mpi_plan.cc
    signal_name.cc
    tcp.cc
    tls_identity.cc
    tls_tunnel.cc
  USES base contract device_probe rendezvous_server)

# Mbed TLS 3 is preferred wherever it is installed, since 2.28 is out of support. Only version 3 has
# build_info.h, and find_path tries every folder for one name before it tries the next name.
find_path(HVDRUN_MBEDTLS_INCLUDE NAMES mbedtls/build_info.h mbedtls/version.h REQUIRED)
target_include_directories(hvdrun_launcher_protocol SYSTEM PRIVATE ${HVDRUN_MBEDTLS_INCLUDE})

# The agent needs only glibc, so its TLS is linked statically. OpenSSL would triple its size.
foreach(name mbedtls mbedx509 mbedcrypto)
  find_library(HVDRUN_${name} lib${name}.a PATHS ${HVDRUN_MBEDTLS_INCLUDE}/..
               PATH_SUFFIXES lib/${CMAKE_LIBRARY_ARCHITECTURE} lib64 lib NO_DEFAULT_PATH REQUIRED)
  target_link_libraries(hvdrun_launcher_protocol PRIVATE ${HVDRUN_${name}})
endforeach()
