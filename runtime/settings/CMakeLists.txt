hvdrun_component(runtime/settings
  SOURCES
    settings.cc
  USES base contract device_probe)
