hvdrun_component(launcher/debug
  SOURCES
    attached_prompt.cc
    debug_server.cc
    debug_socket.cc
    keyboard.cc
    line_editor.cc
    prompt_client.cc
    viewers.cc
  USES launcher/inspection launcher/output)
