add_subdirectory(horovod_workers)
add_subdirectory(membership)

hvdrun_component(launcher/elastic
  SOURCES
    discovery_script.cc
    elastic_policy.cc
    elastic_routes.cc
  USES launcher/elastic/horovod_workers)
