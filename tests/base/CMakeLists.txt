hvdrun_test(base_test SOURCES event_loop_test.cc framing_test.cc net_test.cc setting_test.cc
            wire_test.cc LINKS hvdrun_base)
