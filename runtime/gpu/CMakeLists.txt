hvdrun_component(runtime/gpu
  SOURCES
    communicator.cc
    completion.cc
    device.cc
    fusion_buffer.cc
    gpu_executor.cc
    item.cc
    memory_pool.cc
    nccl_library.cc
    plan.cc
    plan_moves.cc
    plan_reductions.cc
    plugin_loader.cc
    request_state.cc
    route.cc
    schedule.cc
    staging.cc
    watchdog.cc
  USES runtime/cpu
  LINKS ${CMAKE_DL_LIBS})

add_subdirectory(plugin)
