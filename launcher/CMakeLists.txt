# What the launcher and the agent share.
add_library(hvdrun_launcher_protocol STATIC
  protocol/channel.cc
  protocol/environment.cc
  protocol/signal_name.cc)
hvdrun_expose_headers(hvdrun_launcher_protocol launcher)
target_link_libraries(hvdrun_launcher_protocol
  PUBLIC hvdrun_base hvdrun_device_probe hvdrun_rendezvous_server)

hvdrun_component(launcher
  SOURCES
    agent_connection.cc
    agent_setup.cc
    cpu_shares.cc
    failure_report.cc
    fleet.cc
    host_checks.cc
    job.cc
    layout.cc
    life_cycle.cc
    network/address_choice.cc
    network/address_trial.cc
    network/interface_filter.cc
    output/async_writer.cc
    output/console.cc
    output/input_relay.cc
    output/line_merger.cc
    own_container.cc
    own_process.cc
    rank_setup.cc
    signal_relay.cc
    status/job_status.cc
    status/status_server.cc
    status/status_socket.cc
    supervisor.cc
    survey.cc
    wording.cc
  USES discovery launcher_protocol
  LINKS Threads::Threads)

add_subdirectory(agent)
add_subdirectory(elastic)
add_subdirectory(mpi)
add_subdirectory(transport)
add_dependencies(hvdrun_launcher hvdrun-agent)
