# libhvdrun_cuda.so and libhvdrun_rocm.so, which libhvdrun.so loads when it meets a GPU tensor.
# Each is one compiler call; enable_language() would cost more than the build, and Debian's hipcc
# does not work with it.

set(HVDRUN_CUDA AUTO CACHE STRING "Build the CUDA plug-in: ON, OFF, or AUTO for where nvcc is")
set(HVDRUN_ROCM AUTO CACHE STRING "Build the ROCm plug-in: ON, OFF, or AUTO for where hipcc is")
set(HVDRUN_CUDA_ARCH all-major CACHE STRING "The value of nvcc's -arch")
set(HVDRUN_ROCM_ARCH "" CACHE STRING "A list of AMD targets, such as gfx90a;gfx942")
find_program(HVDRUN_NVCC nvcc HINTS ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda
             PATH_SUFFIXES bin)
find_program(HVDRUN_HIPCC hipcc HINTS ENV ROCM_PATH PATHS /opt/rocm PATH_SUFFIXES bin)

function(hvdrun_gpu_plugin name compiler_name compiler)
  string(TOUPPER HVDRUN_${name} option)
  set(library ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/libhvdrun_${name}.so)
  if(NOT ${option} OR NOT compiler)
    if(NOT ${option})
      set(reason "${option} is off")
    elseif(${option} STREQUAL AUTO)
      set(reason "${compiler_name} was not found")
    else()
      message(FATAL_ERROR "${option} is on, but ${compiler_name} was not found")
    endif()
    message(NOTICE "hvdrun: leaving out the ${name} plug-in: ${reason}")
    file(REMOVE ${library})
    return()
  endif()
  add_custom_command(OUTPUT ${library}
    COMMAND ${CMAKE_COMMAND} -E make_directory ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}
    COMMAND ${CMAKE_COMMAND} -E env HIP_PLATFORM=amd ${compiler} -std=c++17 -O2 -shared ${ARGN}
            ${CMAKE_CURRENT_SOURCE_DIR}/plugin.cu -o ${library}
    DEPENDS driver.h kernels.h plugin.cu scalars.h vendor.h
    COMMENT "Building the ${name} plug-in with ${compiler_name}"
    VERBATIM)
  add_custom_target(hvdrun_${name} ALL DEPENDS ${library})
  if(SKBUILD)
    install(PROGRAMS ${library} DESTINATION hvdrun COMPONENT wheel)
  else()
    install(PROGRAMS ${library} TYPE LIB COMPONENT c_api)
  endif()
endfunction()

# CUDA's runtime is linked statically and hidden, so it cannot clash with the framework's. The nvcc
# from PyPI does not look in its own lib folder. One source file needs no device link, and with
# --threads that step fails at random: the links for all targets write one temporary file.
get_filename_component(nvcc_folder ${HVDRUN_NVCC} DIRECTORY)
hvdrun_gpu_plugin(cuda nvcc "${HVDRUN_NVCC}" -DHVDRUN_VENDOR_CUDA -arch=${HVDRUN_CUDA_ARCH}
  --threads=0 --no-device-link -Wno-deprecated-gpu-targets -Xcompiler=-fPIC,-fvisibility=hidden
  -Xlinker=--exclude-libs=ALL,--no-undefined -L${nvcc_folder}/../lib -ldl)

set(targets ${HVDRUN_ROCM_ARCH})
if(HVDRUN_ROCM AND HVDRUN_HIPCC AND NOT targets)
  # AMD has no portable form of a kernel, and a compiler refuses targets newer than itself.
  set(targets gfx908 gfx90a gfx1030)
  execute_process(COMMAND ${HVDRUN_HIPCC} --offload-arch=gfx90a --version
                  OUTPUT_VARIABLE banner ERROR_QUIET)
  string(REGEX MATCH "HIP version: ([0-9]+\\.[0-9]+)" banner "${banner}")
  if(CMAKE_MATCH_1 VERSION_GREATER_EQUAL 6.0)
    list(APPEND targets gfx942 gfx1100)
  endif()
  if(CMAKE_MATCH_1 VERSION_GREATER_EQUAL 7.0)
    list(APPEND targets gfx950 gfx1201)
  endif()
endif()
list(TRANSFORM targets PREPEND --offload-arch=)
hvdrun_gpu_plugin(rocm hipcc "${HVDRUN_HIPCC}" -DHVDRUN_VENDOR_HIP ${targets}
  -fPIC -fvisibility=hidden -Wl,--no-undefined)
