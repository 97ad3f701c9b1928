hvdrun_component(launcher/sync
  SOURCES
    absolute_paths.cc
    folder_snapshot.cc
    host_sync.cc
    ignore_rules.cc
    job_code.cc
    outputs.cc
    python_imports.cc
    returned_files.cc
    script_check.cc
    send_progress.cc
    spool.cc
  USES launcher/protocol/sync launcher/spec)
