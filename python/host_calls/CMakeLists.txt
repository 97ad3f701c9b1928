# What a function that JAX has compiled asks of the host, besides collectives.

add_library(hvdrun_host_calls MODULE host_calls.cc)
hvdrun_python_library(hvdrun_host_calls)
