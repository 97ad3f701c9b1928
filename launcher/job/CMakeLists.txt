find_package(nlohmann_json REQUIRED)

hvdrun_component(launcher/job
  SOURCES
    arrival_routes.cc
    cpu_shares.cc
    error_file.cc
    exit_text.cc
    first_cause.cc
    fixed_policy.cc
    foreign_runtimes.cc
    rank_setup.cc
    shutdown.cc
    supervisor.cc
  USES launcher/debug launcher/hosts launcher/output launcher/stall launcher/status
  LINKS nlohmann_json::nlohmann_json)
