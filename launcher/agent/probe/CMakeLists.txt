hvdrun_component(launcher/agent/probe
  SOURCES
    container.cc
    host_environment.cc
    inspection.cc
    nccl_config.cc
    probe.cc
    proxy_bypass.cc
    python_versions.cc
  USES launcher/agent/mpi launcher/protocol/sync)
