hvdrun_component(launcher/agent/debug
  SOURCES debug_relay.cc
  USES launcher/agent/hook)
