add_subdirectory(hostfile)
add_subdirectory(plan)
add_subdirectory(schedulers)
