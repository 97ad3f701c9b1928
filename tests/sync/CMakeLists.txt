hvdrun_test(sync_test
  SOURCES paths_from_the_wire_test.cc
  LINKS hvdrun_launcher_agent_sync hvdrun_launcher_sync)
