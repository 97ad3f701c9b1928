hvdrun_component(cli/commands
  SOURCES
    bench.cc
    check.cc
    check_build.cc
    dry_run.cc
    gpu_routes.cc
    judge.cc
    launch.cc
    planning.cc
    python_call.cc
    status.cc
  USES cli/render launcher/run)
