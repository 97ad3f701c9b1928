add_subdirectory(debug)
add_subdirectory(hook)
add_subdirectory(inspection)
add_subdirectory(mpi)
add_subdirectory(network)
add_subdirectory(probe)
add_subdirectory(processes)
add_subdirectory(standby)
add_subdirectory(sync)

add_executable(hvdrun-agent agent.cc main.cc)
hvdrun_expose_headers(hvdrun-agent launcher/agent)
target_link_libraries(hvdrun-agent PRIVATE hvdrun_launcher_agent_inspection hvdrun_launcher_agent_probe
                                           hvdrun_launcher_agent_standby hvdrun_launcher_agent_debug
                                           hvdrun_launcher_agent_sync)

# It is uploaded to hosts that have nothing installed, so it is small and needs only glibc.
target_link_options(hvdrun-agent PRIVATE $<$<CONFIG:Release>:-s>)
if(NOT HVDRUN_SANITIZE)
  target_link_options(hvdrun-agent PRIVATE -static-libstdc++ -static-libgcc)
endif()

hvdrun_install_program(hvdrun-agent)
