# Doubles of the vendors' libraries; tests/support/doubles.py sets them up. Each lies in a folder of
# its own under doubles/, so that a test picks which of them a process can find.

function(hvdrun_double folder file)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "SOURCES;LINKS;DEFINES")
  add_library(double_${folder} SHARED ${arg_SOURCES})
  set_target_properties(double_${folder} PROPERTIES PREFIX "" SUFFIX "" OUTPUT_NAME ${file}
                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/doubles/${folder})
  target_include_directories(double_${folder} PRIVATE include)
  target_compile_definitions(double_${folder} PRIVATE ${arg_DEFINES})
  target_link_libraries(double_${folder} PRIVATE ${arg_LINKS} Threads::Threads ${CMAKE_DL_LIBS})
  add_dependencies(doubles double_${folder})
endfunction()

add_custom_target(doubles)

add_library(double_nvidia_code OBJECT drivers/nvidia.cc)
hvdrun_double(nvml libnvidia-ml.so.1 LINKS double_nvidia_code)
hvdrun_double(cuda_driver libcuda.so.1 LINKS double_nvidia_code)
add_library(double_amd_code OBJECT drivers/amd.cc)
hvdrun_double(rocm_smi librocm_smi64.so.7 LINKS double_amd_code)
hvdrun_double(amd_smi libamd_smi.so.26 LINKS double_amd_code)
find_path(HVDRUN_LEVEL_ZERO_INCLUDE level_zero/ze_api.h)
if(HVDRUN_LEVEL_ZERO_INCLUDE)
  include(drivers/level_zero.cmake)
else()
  message(NOTICE "hvdrun: leaving out the Level Zero double: install libze-dev")
endif()

hvdrun_double(runtime libdevice_runtime.so SOURCES device_runtime.cc)
# Versioned symbols do not bind to a real CUDA runtime that a framework has loaded.
target_link_options(double_runtime PRIVATE LINKER:--default-symver)
hvdrun_double(cuda libhvdrun_cuda.so SOURCES plugin.cc LINKS double_runtime
              DEFINES HVDRUN_VENDOR_CUDA)
hvdrun_double(rocm libhvdrun_rocm.so SOURCES plugin.cc LINKS double_runtime
              DEFINES HVDRUN_VENDOR_HIP)
add_library(double_nccl_code OBJECT nccl.cc)
target_include_directories(double_nccl_code PRIVATE include)
hvdrun_double(nccl libnccl.so.2 LINKS double_nccl_code double_runtime)
hvdrun_double(rccl librccl.so.1 LINKS double_nccl_code double_runtime)
hvdrun_double(xla libxla_gpu.so SOURCES xla_gpu.cc LINKS double_runtime)
target_include_directories(double_xla PRIVATE ${PROJECT_SOURCE_DIR})
