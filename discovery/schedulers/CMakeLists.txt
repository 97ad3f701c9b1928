hvdrun_component(discovery/schedulers
  SOURCES
    allocation.cc
    grid_engine.cc
    lsf.cc
    mpijob.cc
    pbs.cc
    scheduler_counts.cc
    scheduler_program.cc
    slurm.cc
    slurm_record.cc
    slurm_step.cc
    slurm_task.cc
    stray_variables.cc
    variables.cc
  USES contract device_probe discovery/hostfile)
