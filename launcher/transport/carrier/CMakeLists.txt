find_package(OpenSSL REQUIRED COMPONENTS Crypto)

hvdrun_component(launcher/transport/carrier
  SOURCES
    agent_image.cc
    bootstrap.cc
    carrier.cc
    child.cc
  USES launcher/protocol
  LINKS OpenSSL::Crypto)
