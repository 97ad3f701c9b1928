find_package(nlohmann_json REQUIRED)
find_path(HVDRUN_GLOO_INCLUDE gloo/transport/context.h REQUIRED)
find_library(HVDRUN_GLOO_LIBRARY gloo REQUIRED)

add_library(hvdrun_api INTERFACE)
target_include_directories(hvdrun_api INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)

hvdrun_component(runtime
  SOURCES
    agreement/batcher.cc
    agreement/coordinator.cc
    agreement/decision.cc
    agreement/matcher.cc
    agreement/pair_matcher.cc
    bootstrap/bootstrap.cc
    bootstrap/round.cc
    bootstrap/starter.cc
    buffer.cc
    control/addresses.cc
    control/frames.cc
    control/handshake.cc
    control/link.cc
    control/patience.cc
    control/socket.cc
    control/switchboard.cc
    data_plane.cc
    diagnosis/failure_reporter.cc
    diagnosis/flight_record.cc
    diagnosis/hang_text.cc
    diagnosis/hang_watch.cc
    diagnosis/inspector.cc
    diagnosis/status_service.cc
    engine.cc
    engine_diagnosis.cc
    engine_progress.cc
    executor.cc
    failure.cc
    gpu/communicator.cc
    gpu/device.cc
    gpu/gpu_executor.cc
    gpu/memory_pool.cc
    gpu/nccl_library.cc
    gpu/plan_moves.cc
    gpu/plan_reductions.cc
    gpu/plugin_loader.cc
    gpu/request_state.cc
    gpu/route.cc
    gpu/schedule.cc
    gpu/staging.cc
    gpu/watchdog.cc
    host/accumulator.cc
    host/allreduce.cc
    host/arithmetic.cc
    host/collectives.cc
    host/fabric.cc
    host/gloo_network.cc
    host/gloo_pair.cc
    host/host_executor.cc
    host/integer_average.cc
    host/local_allreduce.cc
    host/local_transport.cc
    host/peer_connector.cc
    identity.cc
    job.cc
    job_plan.cc
    ledger.cc
    mpi/mpi_library.cc
    mpi/mpi_network.cc
    reduction.cc
    request.cc
    roster.cc
    settings.cc
    shared_memory.cc
    timeline.cc
    types.cc
  USES api base contract device_probe rendezvous_server
  LINKS ${HVDRUN_GLOO_LIBRARY} ${CMAKE_DL_LIBS} nlohmann_json::nlohmann_json Threads::Threads)
target_include_directories(hvdrun_runtime SYSTEM PRIVATE ${HVDRUN_GLOO_INCLUDE})
set_source_files_properties(host/gloo_pair.cc PROPERTIES
  COMPILE_OPTIONS "-idirafter;${CMAKE_CURRENT_SOURCE_DIR}/host/missing_headers")

# Without fused multiply-add, every instruction set rounds alike.
function(hvdrun_kernels name)
  add_library(hvdrun_kernels_${name} OBJECT host/kernels.cc)
  target_include_directories(hvdrun_kernels_${name} PRIVATE include ${PROJECT_BINARY_DIR}/include/runtime)
  target_compile_definitions(hvdrun_kernels_${name} PRIVATE HVDRUN_KERNELS=k${name}Kernels)
  target_compile_options(hvdrun_kernels_${name} PRIVATE
    $<IF:$<CONFIG:Release>,-O3,-O1> -ffp-contract=off ${ARGN})
  target_sources(hvdrun_runtime PRIVATE $<TARGET_OBJECTS:hvdrun_kernels_${name}>)
endfunction()
hvdrun_kernels(Baseline)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  hvdrun_kernels(Avx2 -mavx2 -mf16c)
  hvdrun_kernels(Avx512 -mavx512bw -mf16c -mprefer-vector-width=512)
endif()

add_library(hvdrun_c_api OBJECT c_api.cc)
target_link_libraries(hvdrun_c_api PRIVATE hvdrun_runtime)

add_subdirectory(bench)
add_subdirectory(gpu/plugin)

# Only the C API is exported. The library is never unloaded: it has threads and exit handlers.
add_library(hvdrun_shared SHARED $<TARGET_OBJECTS:hvdrun_c_api>)
target_link_libraries(hvdrun_shared PRIVATE hvdrun_runtime)
target_include_directories(hvdrun_shared INTERFACE
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_options(hvdrun_shared PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:-z,nodelete)
set_target_properties(hvdrun_shared PROPERTIES OUTPUT_NAME hvdrun EXPORT_NAME hvdrun)

if(NOT SKBUILD)
  include(CMakePackageConfigHelpers)
  set_target_properties(hvdrun_shared PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)
  set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/hvdrun)
  write_basic_package_version_file(hvdrunConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
  install(TARGETS hvdrun_shared EXPORT hvdrun COMPONENT c_api)
  install(DIRECTORY include/ TYPE INCLUDE COMPONENT c_api)
  install(EXPORT hvdrun NAMESPACE hvdrun:: FILE hvdrunConfig.cmake DESTINATION ${package_dir} COMPONENT c_api)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/hvdrunConfigVersion.cmake DESTINATION ${package_dir} COMPONENT c_api)
endif()
