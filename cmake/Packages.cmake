# The .deb and the tarball, which `cpack` makes: the programs and the C API, without Python.

install(FILES LICENSE README.md TYPE DOC COMPONENT programs)
install(DIRECTORY docs TYPE DOC COMPONENT programs)
# The licences of the libraries that are compiled into the programs.
foreach(package libcli11-dev libmbedtls-dev libxxhash-dev libzstd-dev)
  install(FILES /usr/share/doc/${package}/copyright TYPE DOC RENAME copyright.${package}
          COMPONENT programs OPTIONAL)
endforeach()

set(CPACK_GENERATOR DEB TGZ)
set(CPACK_PACKAGE_CONTACT "The hvdrun maintainers")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Launcher and collective runtime for distributed training")
set(CPACK_PACKAGE_DESCRIPTION "The successor to horovodrun, and a C API for its collectives.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "openssh-client, openmpi-bin")
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
include(CPack)
