hvdrun_component(runtime/agreement
  SOURCES
    batcher.cc
    decision.cc
    matcher.cc
    pair_batcher.cc
    pair_matcher.cc
  USES runtime/cpu)
