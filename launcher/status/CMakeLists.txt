hvdrun_component(launcher/status
  SOURCES
    job_status.cc
    status_server.cc
    status_socket.cc
  USES contract launcher/inspection rendezvous_server)
