"""Training with CPU gradients in buckets, as those of a GPU are.

Real tensors can do all that a training loop may ask, which posing ones cannot.
"""

from unittest import mock

import hvdrun.torch as hvd
from hvdrun.torch.reduction import buckets

from tests.python.suites import (
    models,
    torch_habits,
    torch_optimizer,
    torch_random_loops,
    torch_uneven,
)

in_small_buckets = mock.patch.multiple(
    buckets, suits=lambda parameter: True, FIRST_BYTES=200, BYTES=500
)


@in_small_buckets
def run_cases_of(module):
    cases = [function for name, function in vars(module).items() if name.startswith("case_")]
    assert cases
    for case in cases:
        case()
        hvd.barrier()


def case_options():
    run_cases_of(torch_optimizer)


def case_habits():
    run_cases_of(torch_habits)


def case_uneven_ranks():
    run_cases_of(torch_uneven)


@in_small_buckets
def case_random_loops():
    torch_random_loops.case_random_loops_agree_with_one_process()


@in_small_buckets
def case_random_uneven_epochs():
    torch_random_loops.case_random_uneven_epochs_agree_with_one_process()


@in_small_buckets
def case_results_are_right_even_if_ranks_have_other_buckets():
    model = models.make_model()
    optimizer = models.distributed(model)
    plan = optimizer._replica.parameters.exchange().buckets
    first, second, third, last = (tracked.key for tracked in optimizer._replica.parameters)
    middle, alone = (second, third) if hvd.rank() % 2 else (third, second)
    plan._add(dict.fromkeys([first, middle, last]))
    plan._add({alone: None})
    models.train(model, optimizer, models.own_batch)
    models.assert_same_weights(model, models.trained_alone())
