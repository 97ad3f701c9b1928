hvdrun_component(launcher/hosts
  SOURCES
    address_choice.cc
    address_trial.cc
    agent_connection.cc
    fleet.cc
    host_checks.cc
    interface_filter.cc
    layout.cc
    survey.cc
  USES launcher/spec launcher/transport/connector)
