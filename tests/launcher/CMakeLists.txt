hvdrun_test(launcher_test
  SOURCES
    address_choice_test.cc
    arrival_routes_test.cc
    channel_test.cc
    cpu_shares_test.cc
    fixed_policy_test.cc
    host_names_test.cc
    host_selection_test.cc
    line_merger_test.cc
    plain_text_test.cc
    restart_rules_test.cc
    screen_test.cc
    shutdown_test.cc
  LINKS hvdrun_launcher_mpi hvdrun_launcher_restart)
