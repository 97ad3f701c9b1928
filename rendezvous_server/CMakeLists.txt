hvdrun_component(rendezvous_server
  SOURCES
    client.cc
    http_front.cc
    peer_user.cc
    store.cc
  USES base
  LINKS Boost::headers)

# Beast's templates are a large part of the agent, and no tensor passes through them.
set_source_files_properties(client.cc http_front.cc PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-Os>)
