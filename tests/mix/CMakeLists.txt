add_executable(mix_worker worker.cc)
set_target_properties(mix_worker PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_link_libraries(mix_worker PRIVATE hvdrun_shared)
