hvdrun_component(launcher/elastic/horovod_workers
  SOURCES
    registration.cc
  USES launcher/protocol)
