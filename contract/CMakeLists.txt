hvdrun_component(contract USES base)
