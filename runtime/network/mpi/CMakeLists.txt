hvdrun_component(runtime/network/mpi
  SOURCES
    mpi_library.cc
    mpi_network.cc
  USES runtime/network
  LINKS ${CMAKE_DL_LIBS})
