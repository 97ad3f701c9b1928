find_package(nlohmann_json REQUIRED)

add_library(hvdrun_api INTERFACE)
target_include_directories(hvdrun_api INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)

add_subdirectory(ops)
add_subdirectory(settings)
add_subdirectory(control)
add_subdirectory(network)
add_subdirectory(cpu)
add_subdirectory(gpu)
add_subdirectory(agreement)
add_subdirectory(diagnosis)
add_subdirectory(bootstrap)
add_subdirectory(engine)
add_subdirectory(api)
add_subdirectory(bench)

# Only the C API is exported. The library is never unloaded: it has threads and exit handlers.
add_library(hvdrun_shared SHARED)
target_link_libraries(hvdrun_shared PRIVATE hvdrun_runtime_api)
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
