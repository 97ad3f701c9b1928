find_package(nlohmann_json REQUIRED)

hvdrun_component(cli/render
  SOURCES
    check_text.cc
    help.cc
    json_output.cc
    rank_text.cc
    record_text.cc
    stacks_text.cc
    status_text.cc
    table.cc
    traits.cc
  USES cli/options launcher/hosts launcher/record launcher/status
  LINKS nlohmann_json::nlohmann_json)
