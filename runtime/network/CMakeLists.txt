hvdrun_component(runtime/network
  SOURCES
    peer_connector.cc
  USES runtime/control)

add_subdirectory(gloo)
add_subdirectory(mpi)
