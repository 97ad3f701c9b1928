hvdrun_test(elastic_test
  SOURCES
    membership_test.cc
    random_membership_test.cc
    registration_test.cc
  LINKS hvdrun_launcher_elastic)
