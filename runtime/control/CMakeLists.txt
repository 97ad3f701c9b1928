hvdrun_component(runtime/control
  SOURCES
    addresses.cc
    authentication.cc
    debugging.cc
    fiber.cc
    frames.cc
    link.cc
    wait_limit.cc
    shared_memory.cc
    socket.cc
    link_poller.cc
    watched_wait.cc
  USES runtime/ops runtime/settings)

# It needs the kernel's tcp.h, which clashes with glibc's.
set_source_files_properties(socket.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
