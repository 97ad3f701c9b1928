hvdrun_component(runtime/diagnosis
  SOURCES
    failure_reporter.cc
    flight_record.cc
    hang_text.cc
    hang_watch.cc
    inspector.cc
    status_service.cc
    stuck_transfer.cc
    timeline.cc
  USES rendezvous_server runtime/agreement
  LINKS nlohmann_json::nlohmann_json)
