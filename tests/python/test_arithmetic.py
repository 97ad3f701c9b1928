"""The reductions whose steps depend on the number of ranks, at sizes beyond the contract's."""

import pytest

from tests.support.jobs import Suite, across, local

SUITE = Suite("tests.python.suites.adasum", "tests.python.suites.averages")


@pytest.mark.parametrize("case", SUITE.cases)
@pytest.mark.parametrize(
    "layout", [local(5), local(6), local(7, full=True), across("gloo", 3, 2, full=True)]
)
def test_arithmetic(suite_results, layout, case):
    suite_results(SUITE, layout).check(case)
