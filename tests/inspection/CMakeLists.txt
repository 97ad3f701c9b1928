hvdrun_test(inspection_test
  SOURCES
    program_choice_test.cc
    stack_formats_test.cc
  LINKS hvdrun_launcher_agent_inspection)
