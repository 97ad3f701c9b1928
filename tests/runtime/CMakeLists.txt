hvdrun_test(runtime_test
  SOURCES
    access_test.cc
    agreement_tree_test.cc
    allreduce_levels_test.cc
    average_test.cc
    bench_test.cc
    coordinator_test.cc
    departures_test.cc
    engine_test.cc
    fiber_test.cc
    gloo_network_test.cc
    hang_reporter_test.cc
    hang_watch_test.cc
    kernels_test.cc
    process_set_ids_test.cc
    random_ops_test.cc
    rank_session_test.cc
    request_test.cc
    ring_writer_test.cc
    settings_test.cc
    simulated_job.cc
    starter_test.cc
    stuck_transfer_test.cc
    thread_job.cc
  LINKS hvdrun_runtime_bench hvdrun_runtime_engine)
hvdrun_test(c_api_test SOURCES c_api_test.cc context_test.cc LINKS hvdrun_shared LABELS runtime)
