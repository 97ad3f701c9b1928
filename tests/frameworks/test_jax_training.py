"""The Optax wrapper, its drift check and batch statistics, against one process."""

import pytest

from tests.frameworks.framework_suite import suite
from tests.support.jobs import across, local

TRAINING = suite("jax", ["jax_optimizer", "jax_drift", "jax_statistics", "jax_habits"])
OPTAX = suite("jax", ["jax_optax"])


@pytest.mark.parametrize("case", TRAINING.cases)
@pytest.mark.parametrize("layout", [local(2), across("gloo", 2, 1, full=True)])
def test_training(suite_results, layout, case):
    suite_results(TRAINING, layout).check(case)


@pytest.mark.parametrize("case", OPTAX.cases)
@pytest.mark.parametrize("layout", [local(3, full=True)])
def test_optimizers_that_need_more_than_the_mean_gradient(suite_results, layout, case):
    suite_results(OPTAX, layout).check(case)
