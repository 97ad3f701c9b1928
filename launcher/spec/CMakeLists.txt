hvdrun_component(launcher/spec
  SOURCES
    agent_setup.cc
    command_needs.cc
    grace.cc
    outer_job.cc
    own_container.cc
    port_demand.cc
    sync_options.cc
    wording.cc
  USES discovery/schedulers launcher/transport/carrier)
