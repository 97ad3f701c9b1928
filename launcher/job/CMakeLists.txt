hvdrun_component(launcher/job
  SOURCES
    cpu_shares.cc
    failure_report.cc
    life_cycle.cc
    rank_setup.cc
    signal_relay.cc
    supervisor.cc
  USES launcher/hosts launcher/output launcher/status)
