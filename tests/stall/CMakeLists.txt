hvdrun_test(stall_test
  SOURCES
    mismatch_check_test.cc
    stall_detector_test.cc
    tcp_connections_test.cc
  LINKS hvdrun_launcher_stall hvdrun_launcher_agent_inspection)
