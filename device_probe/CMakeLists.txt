hvdrun_component(device_probe
  SOURCES
    amd.cc
    cores.cc
    device_demand.cc
    gpu_grant.cc
    host_identity.cc
    host_report.cc
    intel.cc
    interfaces.cc
    libraries.cc
    nvidia.cc
    pci.cc
    probe.cc
    probe_child.cc
    shared_library.cc
    system_files.cc
    vendor_probes.cc
    visibility.cc
  USES base
  LINKS ${CMAKE_DL_LIBS})
