hvdrun_component(launcher/run
  SOURCES
    job.cc
    own_process.cc
    run_job.cc
  USES launcher/elastic launcher/join launcher/mpi launcher/restart)
add_dependencies(hvdrun_launcher_run hvdrun-agent)
