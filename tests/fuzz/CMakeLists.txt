# With HVDRUN_FUZZ each target is a libFuzzer program; see scripts/fuzz. Otherwise it is a test that
# replays the inputs in seeds/<target>.

add_custom_target(fuzzers)
add_library(fuzz_replay OBJECT EXCLUDE_FROM_ALL replay.cc)

function(hvdrun_fuzzer name)
  add_executable(fuzz_${name} ${name}.cc)
  set_target_properties(fuzz_${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  target_link_libraries(fuzz_${name} PRIVATE ${ARGN})
  add_dependencies(fuzzers fuzz_${name})
  if(HVDRUN_FUZZ)
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
    return()
  endif()
  target_link_libraries(fuzz_${name} PRIVATE fuzz_replay)
  target_compile_options(fuzz_${name} PRIVATE -O0)
  add_dependencies(unit_tests fuzz_${name})
  add_test(NAME fuzz_${name} COMMAND fuzz_${name} ${CMAKE_CURRENT_SOURCE_DIR}/seeds/${name})
endfunction()

hvdrun_fuzzer(hostfile hvdrun_discovery_hostfile)
hvdrun_fuzzer(ranges hvdrun_discovery_schedulers)
hvdrun_fuzzer(agent_frames hvdrun_launcher_protocol)
hvdrun_fuzzer(rendezvous hvdrun_rendezvous_server)
hvdrun_fuzzer(runtime_messages hvdrun_runtime_engine)
hvdrun_fuzzer(pickle hvdrun_launcher_elastic_horovod_workers)
hvdrun_fuzzer(ssh_config hvdrun_launcher_transport_ssh)
