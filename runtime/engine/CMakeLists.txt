hvdrun_component(runtime/engine
  SOURCES
    coordinator.cc
    data_plane.cc
    engine.cc
    engine_diagnosis.cc
    engine_progress.cc
    ledger.cc
  USES runtime/bootstrap runtime/diagnosis runtime/gpu runtime/network/gloo)
