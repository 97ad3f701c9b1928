hvdrun_component(launcher/transport/connector
  SOURCES
    connector.cc
    retry.cc
  USES launcher/transport/exec
       launcher/transport/local
       launcher/transport/port
       launcher/transport/srun
       launcher/transport/ssh)
