find_path(HVDRUN_FMT_INCLUDE fmt/core.h REQUIRED)

hvdrun_component(base
  SOURCES
    error.cc
    event_loop.cc
    fd.cc
    format.cc
    log.cc
    message_file.cc
    net.cc
    paths.cc
    shell_words.cc
    text.cc
    text_file.cc
    typed_text.cc
    unix_socket.cc
  LINKS Boost::headers Threads::Threads)
target_include_directories(hvdrun_base SYSTEM PUBLIC ${HVDRUN_FMT_INCLUDE})
target_compile_definitions(hvdrun_base PUBLIC HVDRUN_VERSION="${PROJECT_VERSION}")
