# hvdrun_component(<folder> [SOURCES <files>] [USES <folders>] [LINKS <libraries>])
#
# Makes the library of one folder: hvdrun_launcher_job for launcher/job. Its headers are included as
# "<folder>/name.h", through an include folder that holds nothing else. So a file can include only
# the folders under USES, and those that they use.
function(hvdrun_component folder)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;USES;LINKS")
  string(REPLACE / _ target hvdrun_${folder})
  list(TRANSFORM arg_USES PREPEND hvdrun_)
  list(TRANSFORM arg_USES REPLACE / _)
  if(arg_SOURCES)
    add_library(${target} STATIC ${arg_SOURCES})
    target_link_libraries(${target} PUBLIC ${arg_USES} PRIVATE ${arg_LINKS})
  else()
    add_library(${target} INTERFACE)
    target_link_libraries(${target} INTERFACE ${arg_USES})
  endif()
  hvdrun_expose_headers(${target} ${folder})
endfunction()

# Lets <target> and its users include <folder>, and no other.
function(hvdrun_expose_headers target folder)
  string(REPLACE / _ name ${folder})
  set(root ${PROJECT_BINARY_DIR}/include/${name})
  get_filename_component(parent ${root}/${folder} DIRECTORY)
  file(MAKE_DIRECTORY ${parent})
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${folder} ${root}/${folder} SYMBOLIC)
  set_property(TARGET ${target} APPEND PROPERTY INCLUDE_DIRECTORIES $<BUILD_INTERFACE:${root}>)
  set_property(TARGET ${target} APPEND PROPERTY INTERFACE_INCLUDE_DIRECTORIES
               $<BUILD_INTERFACE:${root}>)
endfunction()

# Installs the program <target>, with `cmake --install` and in the wheel.
function(hvdrun_install_program target)
  if(SKBUILD)
    install(TARGETS ${target} RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT wheel)
  else()
    install(TARGETS ${target} RUNTIME COMPONENT programs)
  endif()
endfunction()
