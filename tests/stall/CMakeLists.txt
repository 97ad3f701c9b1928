hvdrun_test(stall_test
  SOURCES
    stall_detector_test.cc
  LINKS hvdrun_launcher_stall)
