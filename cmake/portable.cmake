# A toolchain file, for programs that run with glibc 2.28. Run scripts/portable-toolchain first.

get_filename_component(portable ${CMAKE_CURRENT_LIST_DIR}/../build/portable ABSOLUTE)
cmake_host_system_information(RESULT machine QUERY OS_PLATFORM)
set(CMAKE_C_COMPILER ${portable}/tools/bin/${machine}-conda-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER ${portable}/tools/bin/${machine}-conda-linux-gnu-g++)

# Nothing may come from this machine's own folders, which belong to its newer glibc.
set(CMAKE_FIND_ROOT_PATH ${portable}/libraries ${portable}/gloo ${portable}/tools)
foreach(kind INCLUDE LIBRARY PACKAGE)
  set(CMAKE_FIND_ROOT_PATH_MODE_${kind} ONLY)
endforeach()
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(HVDRUN_OPENMPI_INCLUDE_DIR ${portable}/openmpi/include CACHE PATH "")
set(HVDRUN_MPICH_INCLUDE_DIR ${portable}/mpich/include CACHE PATH "")

# The C++ library of such systems is too old for C++20, so each file gets a copy. It is hidden,
# since the frameworks load the system's into the same process.
foreach(kind EXE MODULE SHARED)
  set(CMAKE_${kind}_LINKER_FLAGS_INIT "-pthread -static-libstdc++ -Wl,--exclude-libs,ALL")
endforeach()
