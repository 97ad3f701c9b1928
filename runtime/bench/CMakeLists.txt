hvdrun_component(runtime/bench
  SOURCES allreduce_trial.cc calls.cc figures.cc gpu_trial.cc link_trial.cc outliers.cc report.cc
  USES runtime/control runtime/gpu
  LINKS nlohmann_json::nlohmann_json)

# It holds a runtime of its own, so that it runs from wherever programs are installed.
add_executable(hvdrun-bench main.cc)
target_link_libraries(hvdrun-bench PRIVATE
  hvdrun_runtime_api hvdrun_runtime_bench nlohmann_json::nlohmann_json)
hvdrun_install_program(hvdrun-bench)
