hvdrun_component(device_probe
  SOURCES
    amd.cc
    compilers.cc
    cores.cc
    device_demand.cc
    gpu_grant.cc
    gpu_route.cc
    host_identity.cc
    host_report.cc
    intel.cc
    interfaces.cc
    libraries.cc
    library_files.cc
    nvidia.cc
    nvrtc_target.cc
    pci.cc
    probe.cc
    probe_child.cc
    shared_library.cc
    system_files.cc
    vendor_probes.cc
    visibility.cc
  USES base
  LINKS ${CMAKE_DL_LIBS})
