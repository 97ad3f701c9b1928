hvdrun_test(launcher_test
  SOURCES
    address_choice_test.cc
    channel_test.cc
    cpu_shares_test.cc
    life_cycle_test.cc
    line_merger_test.cc
  LINKS hvdrun_launcher_job)
