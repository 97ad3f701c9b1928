hvdrun_component(launcher/join
  SOURCES
    follower.cc
    follower_acceptor.cc
    joined_nodes.cc
    leader.cc
    leader_call.cc
    messages.cc
  USES launcher/job)
