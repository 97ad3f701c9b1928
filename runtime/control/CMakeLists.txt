hvdrun_component(runtime/control
  SOURCES
    addresses.cc
    authentication.cc
    debugging.cc
    fiber.cc
    frames.cc
    link.cc
    patience.cc
    shared_memory.cc
    socket.cc
    switchboard.cc
    watched_wait.cc
  USES runtime/ops runtime/settings)
