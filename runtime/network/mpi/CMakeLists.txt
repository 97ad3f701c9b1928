hvdrun_component(runtime/network/mpi
  SOURCES
    mpi_library.cc
    mpi_loader.cc
    mpi_network.cc
    mpi_peer.cc
    mpi_thread.cc
  USES runtime/network
  LINKS ${CMAKE_DL_LIBS})

add_subdirectory(shim)
