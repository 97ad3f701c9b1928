# Objects, since nothing inside the shared library calls the functions that it exports.
add_library(hvdrun_runtime_api OBJECT c_api.cc context.cc exit_wait.cc job.cc job_plan.cc
  last_thread.cc)
target_link_libraries(hvdrun_runtime_api PUBLIC hvdrun_runtime_engine)
hvdrun_expose_headers(hvdrun_runtime_api runtime/api)
