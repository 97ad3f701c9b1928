find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
find_path(HVDRUN_DLPACK_INCLUDE_DIR dlpack/dlpack.h REQUIRED)

# An importable package, so that PYTHONPATH=build/<preset>/python needs no installation. Sources are
# linked one level down, which keeps built files out of the source tree.
set(HVDRUN_PYTHON_STAGE ${PROJECT_BINARY_DIR}/python)
if(SKBUILD)
  install(TARGETS hvdrun_shared LIBRARY DESTINATION hvdrun COMPONENT wheel)
else()
  file(MAKE_DIRECTORY ${HVDRUN_PYTHON_STAGE}/hvdrun)
  file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} hvdrun/[a-z]*
       hvdrun/_[a-z]* hvdrun/__init__.py)
  foreach(entry IN LISTS entries)
    file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${entry} ${HVDRUN_PYTHON_STAGE}/${entry} SYMBOLIC)
  endforeach()
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/alias/horovod ${HVDRUN_PYTHON_STAGE}/horovod SYMBOLIC)
endif()

# Links the module <target> to the runtime, and puts it in the package's top folder.
function(hvdrun_python_library target)
  set_target_properties(${target} PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${HVDRUN_PYTHON_STAGE}/hvdrun INSTALL_RPATH "$ORIGIN")
  hvdrun_expose_headers(${target} python)
  hvdrun_expose_headers(${target} runtime/ops)  # For the tables of traits, which need no library.
  target_link_libraries(${target} PRIVATE hvdrun_shared)
  if(SKBUILD)
    install(TARGETS ${target} LIBRARY DESTINATION hvdrun COMPONENT wheel)
  endif()
endfunction()

add_library(hvdrun_python MODULE
  core/context.cc
  core/endings.cc
  core/errors.cc
  core/failure.cc
  core/inspector.cc
  core/job.cc
  core/module.cc
  core/numbers.cc
  core/request.cc
  core/result_allocator.cc
  core/result_capsule.cc
  core/settings.cc
  core/submit.cc
  core/system_exit.cc
  core/tracing.cc
  core/values.cc
)
set_target_properties(hvdrun_python PROPERTIES PREFIX "" OUTPUT_NAME _core SUFFIX .abi3.so)
target_compile_definitions(hvdrun_python PRIVATE Py_LIMITED_API=0x030A0000 PY_SSIZE_T_CLEAN)
target_include_directories(hvdrun_python SYSTEM PRIVATE ${HVDRUN_DLPACK_INCLUDE_DIR})
target_link_libraries(hvdrun_python PRIVATE hvdrun_base Python::Module)
hvdrun_python_library(hvdrun_python)

add_subdirectory(host_calls)
add_subdirectory(xla)
