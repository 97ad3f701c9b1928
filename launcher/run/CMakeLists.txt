hvdrun_component(launcher/run
  SOURCES
    detachment.cc
    history.cc
    job.cc
    own_process.cc
    run_job.cc
  USES launcher/elastic launcher/join launcher/mpi launcher/record launcher/restart)
add_dependencies(hvdrun_launcher_run hvdrun-agent)
