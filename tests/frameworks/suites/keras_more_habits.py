"""More seeds for keras_habits, two to a case: compiling six would outlast its deadline."""

from tests.frameworks.suites.keras_habits import check_seeds


def case_seeds_2_and_3():
    check_seeds(2, 4)


def case_seeds_4_and_5():
    check_seeds(4, 6)


def case_seeds_6_and_7():
    check_seeds(6, 8)
