hvdrun_component(cli/commands
  SOURCES
    bench.cc
    check.cc
    check_build.cc
    dry_run.cc
    gpu_routes.cc
    launch.cc
    log_view.cc
    planning.cc
    prompt_only.cc
    python_call.cc
    status.cc
    stop.cc
    survey_analysis.cc
    view.cc
  USES cli/render launcher/run)
