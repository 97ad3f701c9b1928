hvdrun_test(cli_test
  SOURCES stall_limits_test.cc status_test.cc
  LINKS hvdrun_cli_options hvdrun_cli_render)
