hvdrun_test(cli_test SOURCES status_test.cc LINKS hvdrun_cli_render)
