find_package(OpenSSL REQUIRED COMPONENTS Crypto)

hvdrun_component(launcher/elastic/horovod_workers
  SOURCES
    registration.cc
  USES launcher/protocol
  LINKS OpenSSL::Crypto)
