find_package(CLI11 2.1 REQUIRED)
find_package(yaml-cpp REQUIRED)
# The target's name changed in yaml-cpp 0.8.
set(yaml $<IF:$<TARGET_EXISTS:yaml-cpp::yaml-cpp>,yaml-cpp::yaml-cpp,yaml-cpp>)

hvdrun_component(cli/options
  SOURCES
    batch_job.cc
    command.cc
    command_line.cc
    config_file.cc
    flags.cc
    host_choice.cc
    job_commands.cc
    job_request.cc
    join_choice.cc
    python_program.cc
    spellings.cc
    stall_limits.cc
    sync_flags.cc
    torchrun_defaults.cc
    torchrun_flags.cc
    torchrun_values.cc
    tuning.cc
    values.cc
  USES launcher/spec
  LINKS CLI11::CLI11 ${yaml})
