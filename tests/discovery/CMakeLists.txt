hvdrun_test(discovery_test
  SOURCES allocation_test.cc batch_allocation_test.cc host_filter_test.cc host_list_test.cc
    mpijob_test.cc rank_plan_test.cc slurm_record_test.cc
  LINKS hvdrun_discovery_schedulers)
