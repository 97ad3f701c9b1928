hvdrun_component(discovery/plan
  SOURCES
    rank_plan.cc
  USES base)
