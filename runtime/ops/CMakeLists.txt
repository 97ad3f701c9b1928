hvdrun_component(runtime/ops
  SOURCES
    buffer.cc
    executor.cc
    failure.cc
    identity.cc
    reduction.cc
    request.cc
    roster.cc
    types.cc
  USES api base contract)
