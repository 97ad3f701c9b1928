hvdrun_component(discovery/schedulers
  SOURCES
    allocation.cc
    mpijob.cc
    slurm.cc
    slurm_record.cc
    slurm_step.cc
    variables.cc
  USES discovery/hostfile)
