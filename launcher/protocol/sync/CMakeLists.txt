# The agent needs only glibc, so both libraries are linked statically. It takes only the half of
# zstd that decompresses.
find_library(HVDRUN_XXHASH libxxhash.a REQUIRED)
find_library(HVDRUN_ZSTD libzstd.a REQUIRED)
find_path(HVDRUN_XXHASH_INCLUDE xxhash.h REQUIRED)
find_path(HVDRUN_ZSTD_INCLUDE zstd.h REQUIRED)

hvdrun_component(launcher/protocol/sync
  SOURCES
    compression.cc
    digest.cc
    file_tree.cc
    fingerprint.cc
  USES launcher/protocol
  LINKS ${HVDRUN_XXHASH} ${HVDRUN_ZSTD})
target_include_directories(hvdrun_launcher_protocol_sync SYSTEM
                           PRIVATE ${HVDRUN_XXHASH_INCLUDE} ${HVDRUN_ZSTD_INCLUDE})
