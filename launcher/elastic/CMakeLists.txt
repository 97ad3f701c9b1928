add_subdirectory(horovod_workers)

hvdrun_component(launcher/elastic
  SOURCES
    admission.cc
    desk.cc
    discovery_script.cc
    elastic_supervisor.cc
    host_pool.cc
    membership.cc
    membership_rounds.cc
    seating.cc
  USES launcher/elastic/horovod_workers launcher/job)
