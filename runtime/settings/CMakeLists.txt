hvdrun_component(runtime/settings
  SOURCES
    environment.cc
    settings.cc
  USES base contract device_probe)
