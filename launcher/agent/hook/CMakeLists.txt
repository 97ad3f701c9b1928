# The agent is uploaded by itself, so it carries the hook's Python files as text.
file(GLOB_RECURSE python_files RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/python CONFIGURE_DEPENDS
     python/*.py)
set(hook_files "")
foreach(name ${python_files})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS python/${name})
  file(READ python/${name} text)
  string(APPEND hook_files "    {\"${name}\", R\"python_file(${text})python_file\"},\n")
endforeach()
configure_file(hook_files.cc.in hook_files.cc @ONLY)

hvdrun_component(launcher/agent/hook
  SOURCES
    hook_call.cc
    python_hook.cc
    signal_dump.cc
    ${CMAKE_CURRENT_BINARY_DIR}/hook_files.cc
  USES launcher/agent/processes)
