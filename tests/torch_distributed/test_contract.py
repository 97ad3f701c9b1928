"""The back end "hvdrun" beside Gloo, in one job."""

import pytest

from tests.support.jobs import Suite, across, bare, local

NAMES = ["collectives", "groups", "errors", "training", "profiler"]
SUITE = Suite(*(f"tests.torch_distributed.suites.{name}" for name in NAMES))


@pytest.mark.parametrize("case", SUITE.cases)
@pytest.mark.parametrize(
    "layout",
    [
        local(2),
        across("gloo", 2, 1),
        local(4, full=True),
        bare(3, full=True),
        across("gloo", 1, 1, 2, full=True),
    ],
)
def test_contract(suite_results, layout, case):
    suite_results(SUITE, layout).check(case)
