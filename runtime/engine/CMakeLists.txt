hvdrun_component(runtime/engine
  SOURCES
    control_plane.cc
    coordinator.cc
    data_plane.cc
    departures.cc
    engine.cc
    hang_reporter.cc
    request_table.cc
    rank_session.cc
    step_runner.cc
  USES runtime/bootstrap runtime/diagnosis runtime/gpu runtime/network/gloo)
