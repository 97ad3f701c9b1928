"""`Model.fit` on both back ends, beside one process. test_suites.py runs the wrapper's cases."""

import pytest

from tests.frameworks.framework_suite import suite
from tests.support.jobs import across, local

BOTH = ["keras_callbacks", "keras_uneven", "keras_drift", "keras_habits", "keras_parts"]
MODULES = {"tensorflow": [*BOTH, "keras_on_tensorflow", "keras_own_steps"], "jax": BOTH}


def cases(*more):
    suites = {name: suite(name, [*own, *more]) for name, own in MODULES.items()}
    return [
        pytest.param(each, case, id=f"{name}-{case}")
        for name, each in suites.items()
        for case in each.cases
    ]


@pytest.mark.parametrize(("owner", "case"), cases())
@pytest.mark.parametrize("layout", [local(2)])
def test_two_ranks(suite_results, layout, owner, case):
    suite_results(owner, layout).check(case)


@pytest.mark.parametrize(("owner", "case"), cases("keras_subsets", "keras_more_habits"))
@pytest.mark.parametrize("layout", [across("gloo", 2, 1, full=True)])
def test_three_ranks_and_more_habits(suite_results, layout, owner, case):
    suite_results(owner, layout).check(case)
