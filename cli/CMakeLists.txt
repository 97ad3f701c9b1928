find_package(yaml-cpp REQUIRED)
find_package(nlohmann_json REQUIRED)
# The target's name changed in yaml-cpp 0.8.
set(yaml $<IF:$<TARGET_EXISTS:yaml-cpp::yaml-cpp>,yaml-cpp::yaml-cpp,yaml-cpp>)

hvdrun_component(cli
  SOURCES
    arguments.cc
    bench.cc
    check.cc
    check_build.cc
    config_file.cc
    dry_run.cc
    findings.cc
    flags.cc
    help.cc
    json_output.cc
    planning.cc
    python_call.cc
    request.cc
    request_elastic.cc
    request_hosts.cc
    request_tuning.cc
    status.cc
    table.cc
    traits.cc
    tuning.cc
    values.cc
  USES launcher/run
  LINKS ${yaml} nlohmann_json::nlohmann_json)

add_executable(hvdrun main.cc)
target_link_libraries(hvdrun PRIVATE hvdrun_cli)
hvdrun_install_program(hvdrun)

if(NOT SKBUILD)
  add_executable(hvdrun_reference reference_main.cc)
  set_target_properties(hvdrun_reference PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  target_link_libraries(hvdrun_reference PRIVATE hvdrun_cli)

  function(hvdrun_reference_file kind folder name)
    add_custom_command(OUTPUT hvdrun.${kind} COMMAND hvdrun_reference ${kind} hvdrun.${kind}
                       DEPENDS hvdrun_reference)
    add_custom_target(hvdrun_${kind} ALL DEPENDS hvdrun.${kind})
    install(FILES ${CMAKE_CURRENT_BINARY_DIR}/hvdrun.${kind} DESTINATION ${folder} RENAME ${name}
            COMPONENT programs)
  endfunction()
  hvdrun_reference_file(man ${CMAKE_INSTALL_MANDIR}/man1 hvdrun.1)
  hvdrun_reference_file(bash ${CMAKE_INSTALL_DATADIR}/bash-completion/completions hvdrun)
  hvdrun_reference_file(zsh ${CMAKE_INSTALL_DATADIR}/zsh/vendor-completions _hvdrun)
  hvdrun_reference_file(fish ${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d hvdrun.fish)
endif()
