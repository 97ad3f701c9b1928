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
add_library(double_module_code OBJECT gpu/modules.cc)
target_include_directories(double_module_code PRIVATE include)
target_compile_options(double_module_code PRIVATE -Wno-unknown-pragmas)
hvdrun_double(cuda libcuda.so.1 SOURCES gpu/cuda_driver.cc LINKS double_module_code double_runtime)
hvdrun_double(rocm libamdhip64.so.7 SOURCES gpu/hip_runtime.cc DEFINES ROCM_MAJOR=7
              LINKS double_module_code double_runtime)
hvdrun_double(rocm5 libamdhip64.so.5 SOURCES gpu/hip_runtime.cc DEFINES ROCM_MAJOR=5
              LINKS double_module_code double_compiler_code double_runtime)
add_library(double_compiler_code OBJECT gpu/compiler.cc)
hvdrun_double(nvrtc libnvrtc.so.13 LINKS double_compiler_code)
hvdrun_double(hiprtc libhiprtc.so.7 LINKS double_compiler_code)
hvdrun_double(roctx libroctx64.so.4 SOURCES gpu/roctx.cc)
add_dependencies(double_cuda double_nvrtc)
add_dependencies(double_rocm double_hiprtc)
# Without a soname, a real framework that opens "libcuda.so.1" does not get the loaded double.
set_target_properties(double_cuda double_nvrtc double_rocm double_rocm5 double_hiprtc
                      PROPERTIES NO_SONAME ON)
add_library(double_nccl_code OBJECT nccl.cc)
target_include_directories(double_nccl_code PRIVATE include)
hvdrun_double(nccl libnccl.so.2 LINKS double_nccl_code double_runtime)
hvdrun_double(rccl librccl.so.1 LINKS double_nccl_code double_runtime)
hvdrun_double(xla libxla_gpu.so SOURCES xla_gpu.cc LINKS double_runtime)
target_include_directories(double_xla PRIVATE ${PROJECT_SOURCE_DIR})
