find_package(nlohmann_json REQUIRED)

hvdrun_component(launcher/agent/inspection
  SOURCES
    process_figures.cc
    program_choice.cc
    py_spy.cc
    py_spy_output.cc
    rank_inspection.cc
    rank_inspector.cc
    stack_sources.cc
    tcp_connections.cc
  USES launcher/agent/hook launcher/agent/network
  LINKS nlohmann_json::nlohmann_json)
