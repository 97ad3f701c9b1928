hvdrun_component(contract SOURCES elastic.cc user_secret.cc USES base)
