hvdrun_component(launcher/elastic/horovod_workers
  SOURCES
    horovod_routes.cc
    registration.cc
  USES launcher/elastic/membership)
