hvdrun_component(contract SOURCES elastic.cc USES base)
