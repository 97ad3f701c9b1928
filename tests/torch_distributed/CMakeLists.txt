add_library(fence_freed MODULE fence_freed.cc)
set_target_properties(fence_freed PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
