hvdrun_component(discovery/hostfile
  SOURCES
    host.cc
    host_entry.cc
    host_filter.cc
    host_list.cc
    host_name.cc
    host_range.cc
    host_word.cc
  USES discovery/plan
  LINKS Boost::headers)
