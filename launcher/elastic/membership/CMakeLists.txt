hvdrun_component(launcher/elastic/membership
  SOURCES
    change_log.cc
    host_table.cc
    membership.cc
    slots.cc
    suspects.cc
    worker_table.cc
  USES launcher/job)
