find_package(libssh 0.9 REQUIRED CONFIG)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)

hvdrun_component(launcher/transport/ssh
  SOURCES
    known_hosts.cc
    libssh_carrier.cc
    libssh_session.cc
    ssh_config.cc
    ssh_program.cc
    ssh_route.cc
    ssh_settings.cc
  USES launcher/transport/local
  LINKS ssh OpenSSL::Crypto)
