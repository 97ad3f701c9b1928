hvdrun_component(launcher/hosts
  SOURCES
    address_choice.cc
    address_trial.cc
    agent_connection.cc
    batch_share.cc
    fixed_hosts.cc
    health_check.cc
    host_admission.cc
    host_checks.cc
    host_names.cc
    host_pool.cc
    interface_filter.cc
    layout.cc
    lineup.cc
    survey.cc
  USES launcher/sync launcher/transport/connector)
