hvdrun_test(stall_test
  SOURCES
    stall_detector_test.cc
    tcp_connections_test.cc
  LINKS hvdrun_launcher_stall hvdrun_launcher_agent_inspection)
