hvdrun_component(launcher/agent/sync
  SOURCES
    changes.cc
    exchange.cc
    folder_sync.cc
    receiving.cc
    returning.cc
    store.cc
    write_watch.cc
  USES launcher/protocol/sync)
