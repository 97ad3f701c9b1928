hvdrun_test(gpu_test SOURCES plan_test.cc route_test.cc LINKS hvdrun_runtime_engine)

hvdrun_test(gpu_api_test SOURCES api_test.cc LINKS hvdrun_shared double_runtime)
target_include_directories(gpu_api_test PRIVATE ../doubles/include)
target_compile_definitions(gpu_api_test PRIVATE DOUBLE_PLUGIN="$<TARGET_FILE:double_cuda>")
add_dependencies(gpu_api_test double_cuda)
# LeakSanitizer crashes where it misreads the thread-local storage of a library loaded at run time.
set_tests_properties(gpu_api_test PROPERTIES ENVIRONMENT ASAN_OPTIONS=intercept_tls_get_addr=0)

add_executable(device_wait_worker device_wait_worker.cc)
set_target_properties(device_wait_worker PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_include_directories(device_wait_worker PRIVATE ../doubles/include)
target_link_libraries(device_wait_worker PRIVATE hvdrun_shared double_runtime)

find_path(HVDRUN_CUDA_INCLUDE cuda_runtime.h HINTS ENV CUDA_HOME PATHS /usr/local/cuda
          PATH_SUFFIXES include)
find_path(HVDRUN_NCCL_INCLUDE nccl.h HINTS ${HVDRUN_CUDA_INCLUDE})
if(HVDRUN_CUDA_INCLUDE AND HVDRUN_NCCL_INCLUDE)
  target_sources(gpu_test PRIVATE nccl_header_test.cc)
  target_include_directories(gpu_test SYSTEM PRIVATE ${HVDRUN_CUDA_INCLUDE} ${HVDRUN_NCCL_INCLUDE})
endif()
