# The drivers for CUDA and HIP. They need no vendor's header, library or compiler to build: the
# kernels are embedded as text, and compiled at run time.

set(kernel_source "")
foreach(header segment.h kernel_arguments.h scalars.h kernels.h)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header})
  file(READ ${header} text)
  string(REGEX REPLACE "#(include|pragma once)[^\n]*" "" text "${text}")
  string(APPEND kernel_source "#line 1 \"${header}\"\n${text}")
endforeach()
configure_file(kernel_source.cc.in kernel_source.cc @ONLY)

target_sources(hvdrun_runtime_gpu PRIVATE
  cuda_driver.cc
  hip_driver.cc
  kernel_compiler.cc
  load_driver.cc
  loaded_libraries.cc
  vendor_driver.cc
  ${CMAKE_CURRENT_BINARY_DIR}/kernel_source.cc)
