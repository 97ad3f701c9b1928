"""Keras 2, which is `tf_keras`, beside one process, and what all versions of Keras share."""

import pytest

from tests.frameworks.framework_suite import suite
from tests.support.jobs import across, local

COMMON = ["keras2_imports", "keras_control", "keras_sharded"]
LEGACY = {"TF_USE_LEGACY_KERAS": "1"}
KERAS2 = suite("tensorflow", [*COMMON, "keras2_optimizer", "keras2_fit"], **LEGACY)
MORE = suite("tensorflow", ["keras2_rarer"], **LEGACY)
IN_SESSIONS = suite("tensorflow", ["keras2_sessions"], **LEGACY)
WITHOUT_THE_VARIABLE = suite("tensorflow", COMMON)
ON_JAX = suite("jax", ["keras_control"])


def cases(*suites):
    return [pytest.param(each, case, id=case) for each in suites for case in each.cases]


@pytest.mark.parametrize(("owner", "case"), cases(KERAS2, IN_SESSIONS))
@pytest.mark.parametrize("layout", [local(2), across("gloo", 2, 1, full=True)])
def test_tf_keras_is_keras_2(suite_results, layout, owner, case):
    suite_results(owner, layout).check(case)


@pytest.mark.parametrize("case", MORE.cases)
@pytest.mark.parametrize("layout", [local(2, full=True)])
def test_rarer_uses_of_keras_2(suite_results, layout, case):
    suite_results(MORE, layout).check(case)


@pytest.mark.parametrize("case", WITHOUT_THE_VARIABLE.cases)
@pytest.mark.parametrize("layout", [local(2)])
def test_tf_keras_is_keras_3(suite_results, layout, case):
    suite_results(WITHOUT_THE_VARIABLE, layout).check(case)


@pytest.mark.parametrize("case", ON_JAX.cases)
@pytest.mark.parametrize("layout", [local(2, full=True)])
def test_keras_3_on_jax(suite_results, layout, case):
    suite_results(ON_JAX, layout).check(case)
