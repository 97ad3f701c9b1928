hvdrun_component(launcher/spec
  SOURCES
    agent_setup.cc
    grace.cc
    own_container.cc
    port_demand.cc
    wording.cc
  USES discovery/schedulers launcher/transport/carrier)
