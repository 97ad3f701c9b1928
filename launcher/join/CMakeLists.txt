hvdrun_component(launcher/join
  SOURCES
    follower.cc
    follower_acceptor.cc
    leader.cc
    leader_call.cc
    messages.cc
    roster.cc
  USES launcher/job)
