hvdrun_component(launcher/transport/carrier
  SOURCES
    agent_bootstrap.cc
    agent_image.cc
    carrier.cc
    child.cc
  USES discovery/schedulers launcher/protocol
  LINKS hvdrun_launcher_protocol_sync)
