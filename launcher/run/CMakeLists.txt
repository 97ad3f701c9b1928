hvdrun_component(launcher/run
  SOURCES
    own_process.cc
    run_job.cc
  USES launcher/elastic launcher/join launcher/mpi)
add_dependencies(hvdrun_launcher_run hvdrun-agent)
