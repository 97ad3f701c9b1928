find_path(HVDRUN_FMT_INCLUDE fmt/core.h REQUIRED)

# Mbed TLS 3 is preferred wherever it is installed, since 2.28 is out of support. Only version 3 has
# build_info.h, and find_path tries every folder for one name before it tries the next name.
find_path(HVDRUN_MBEDTLS_INCLUDE NAMES mbedtls/build_info.h mbedtls/version.h REQUIRED)
add_library(hvdrun_mbedtls INTERFACE)
target_include_directories(hvdrun_mbedtls SYSTEM INTERFACE ${HVDRUN_MBEDTLS_INCLUDE})

# The agent needs only glibc, so Mbed TLS is linked statically. OpenSSL would triple its size.
foreach(name mbedtls mbedx509 mbedcrypto)
  find_library(HVDRUN_${name} lib${name}.a PATHS ${HVDRUN_MBEDTLS_INCLUDE}/..
               PATH_SUFFIXES lib/${CMAKE_LIBRARY_ARCHITECTURE} lib64 lib NO_DEFAULT_PATH REQUIRED)
  target_link_libraries(hvdrun_mbedtls INTERFACE ${HVDRUN_${name}})
endforeach()

hvdrun_component(base
  SOURCES
    crypto.cc
    error.cc
    event_loop.cc
    fd.cc
    format.cc
    log.cc
    message_file.cc
    net.cc
    paths.cc
    plain_text.cc
    process_stat.cc
    setting.cc
    shell_words.cc
    text.cc
    text_file.cc
    typed_text.cc
    unix_socket.cc
  LINKS Boost::headers Threads::Threads hvdrun_mbedtls)
target_include_directories(hvdrun_base SYSTEM PUBLIC ${HVDRUN_FMT_INCLUDE})
target_compile_definitions(hvdrun_base PUBLIC HVDRUN_VERSION="${PROJECT_VERSION}")

# Each program and Python module is to link only the files that it uses.
set_target_properties(hvdrun_base PROPERTIES UNITY_BUILD OFF)
