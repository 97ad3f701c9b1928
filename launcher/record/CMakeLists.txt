find_package(nlohmann_json REQUIRED)

hvdrun_component(launcher/record
  SOURCES
    job_choice.cc
    job_folder.cc
    job_record.cc
    launcher_process.cc
    log_reader.cc
    log_writer.cc
    masked_command.cc
    pruning.cc
    recorder.cc
  USES base
  LINKS nlohmann_json::nlohmann_json Threads::Threads)
