# The double has the name of Intel's GPU driver, and every table that the installed loader asks for.
hvdrun_double(level_zero libze_intel_gpu.so.1 SOURCES drivers/level_zero.cc)
file(GLOB headers ${HVDRUN_LEVEL_ZERO_INCLUDE}/level_zero/ze*_ddi.h)
foreach(header IN LISTS headers)
  file(STRINGS ${header} tables REGEX "^ze[a-z]?Get[A-Za-z]+ProcAddrTable")
  list(FILTER tables EXCLUDE REGEX "^zeGet(Global|Driver|Device)Proc")
  list(TRANSFORM tables REPLACE "^([A-Za-z]+).*" "LINKER:--defsym=\\1=empty_table")
  target_link_options(double_level_zero PRIVATE ${tables})
endforeach()
