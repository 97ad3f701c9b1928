add_executable(hvdrun-agent
  address_check.cc
  agent.cc
  container.cc
  descendants.cc
  host_environment.cc
  inspection.cc
  keeper.cc
  main.cc
  notices.cc
  out_of_memory.cc
  ports.cc
  probe.cc
  process.cc
  process_table.cc
  scratch.cc
  spawn.cc)
target_link_libraries(hvdrun-agent PRIVATE hvdrun_launcher_protocol)

# It is uploaded to hosts that have nothing installed, so it is small and needs only glibc.
target_link_options(hvdrun-agent PRIVATE $<$<CONFIG:Release>:-s>)
if(NOT HVDRUN_SANITIZE)
  target_link_options(hvdrun-agent PRIVATE -static-libstdc++ -static-libgcc)
endif()

hvdrun_install_program(hvdrun-agent)
