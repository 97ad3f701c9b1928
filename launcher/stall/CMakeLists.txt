hvdrun_component(launcher/stall
  SOURCES
    activity.cc
    collectives.cc
    diagnosis.cc
    mismatch_check.cc
    rank_history.cc
    silent_links.cc
    slow_ranks.cc
    stall.cc
    stall_detector.cc
    stall_watch.cc
  USES launcher/inspection launcher/spec)
