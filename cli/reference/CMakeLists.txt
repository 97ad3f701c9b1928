add_executable(hvdrun_reference main.cc)
set_target_properties(hvdrun_reference PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(hvdrun_reference PRIVATE hvdrun_cli_render)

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
