find_package(libssh 0.9 REQUIRED CONFIG)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)
# The agent needs only glibc, so its TLS is linked statically. OpenSSL would triple its size.
foreach(name mbedtls mbedx509 mbedcrypto)
  find_library(HVDRUN_${name} lib${name}.a REQUIRED)
  target_link_libraries(hvdrun_launcher_protocol PRIVATE ${HVDRUN_${name}})
endforeach()

# Shared with the agent.
target_sources(hvdrun_launcher_protocol PRIVATE
  account.cc
  failure.cc
  paths.cc
  tcp.cc
  tls_identity.cc
  tls_tunnel.cc)

target_sources(hvdrun-agent PRIVATE agent_commands.cc)

target_sources(hvdrun_launcher PRIVATE
  agent_image.cc
  bootstrap.cc
  carrier.cc
  child.cc
  connector.cc
  dial_back.cc
  dial_back_listener.cc
  exec_route.cc
  known_hosts.cc
  libssh_carrier.cc
  libssh_session.cc
  local.cc
  port_route.cc
  retry.cc
  srun_route.cc
  ssh_config.cc
  ssh_program.cc
  ssh_route.cc
  ssh_settings.cc)
target_link_libraries(hvdrun_launcher PRIVATE ssh OpenSSL::Crypto)
