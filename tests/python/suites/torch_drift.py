"""The drift check stops replicas that stay apart, and no others."""

import contextlib
import os
from unittest import mock

import horovod.torch as hvd
import hvdrun.numpy as hvd_numpy
import pytest
import torch
from torch import nn

from tests.python.suites.models import distributed, make_model, own_batch, train
from tests.support.drift import error_at_the_end


def slow_sgd(model):
    return torch.optim.SGD(model.parameters(), 1e-3)


def train_apart(steps, change, **options):
    """`change(model, optimizer, step)` runs on the last rank. Returns the error's text, or None."""
    model = make_model().float()
    optimizer = distributed(model, slow_sgd(model), **options)
    try:
        for step in range(steps):
            if hvd.rank() == hvd.size() - 1:
                with torch.no_grad():
                    change(model, optimizer, step)
            train(model, optimizer, lambda _, n=step: [part.float() for part in own_batch(n)], 1)
    except hvd.ReplicaDriftError as error:
        return str(error)
    return None


def forget_broadcast(model, _, step):
    if step == 0:
        model[2].weight += 1


def case_a_forgotten_broadcast_is_named():
    for op in (hvd.Average, hvd.Adasum):
        text = train_apart(32, forget_broadcast, op=op)
        if hvd.size() == 1:
            assert text is None
            continue
        assert "2.weight" in text and f"on rank {hvd.size() - 1} differs from rank 0" in text
        assert "between steps 0 and 16" in text and "not broadcast" in text


def case_a_learning_rate_that_differs_later_is_dated():
    def own_schedule(_, optimizer, step):
        if step == 50:
            optimizer.param_groups[0]["lr"] /= 2

    text = train_apart(128, own_schedule)
    assert hvd.size() == 1 or ("between steps 48 and 64" in text and "not broadcast" not in text)


def case_one_element_of_a_large_parameter_shows():
    torch.manual_seed(0)
    table = nn.Embedding(50_000, 8, sparse=True)
    table.weight.data.mul_(0.02)[31_337, 3] += hvd.rank()
    optimizer = distributed(table, slow_sgd(table))
    try:
        for _ in range(32):
            optimizer.zero_grad()
            table(torch.tensor([1])).sum().backward()
            optimizer.step()
    except hvd.ReplicaDriftError:
        return
    assert hvd.size() == 1


def case_a_sparse_parameter_is_compared():
    weight = nn.Parameter((torch.eye(3) * (1 + hvd.rank())).to_sparse())
    optimizer = hvd.DistributedOptimizer(torch.optim.SGD([weight], 1e-3))
    try:
        for _ in range(32):
            optimizer.zero_grad()
            torch.sparse.sum(weight).backward()
            optimizer.step()
    except hvd.ReplicaDriftError:
        return
    assert hvd.size() == 1


def case_a_join_does_not_hide_a_cause_that_stays():
    model = make_model()
    optimizer = distributed(model, torch.optim.SGD(model.parameters(), 0.01 * (1 + hvd.rank())))
    raised = False
    for _ in range(2):
        try:
            train(model, optimizer, own_batch, 17 + (hvd.rank() == 0))
        except hvd.ReplicaDriftError:
            raised = True
        hvd.join()
        optimizer.param_groups[0]["lr"] = 0.01 * (1 + hvd.rank())
    assert raised == (hvd.size() > 1)


def case_last_bits_may_differ_at_every_step():
    generator = torch.Generator().manual_seed(0)

    def round_otherwise(model, *_):
        for parameter in model.parameters():
            direction = 10 * torch.randn(parameter.shape, generator=generator)
            parameter.copy_(parameter.nextafter(direction))

    assert train_apart(256, round_otherwise) is None


def case_a_broadcast_may_come_after_the_first_steps():
    for first_steps in (1, 20):
        model = make_model(seed=hvd.rank())
        optimizer = distributed(model, slow_sgd(model))
        train(model, optimizer, own_batch, first_steps)
        hvd.broadcast_parameters(model.state_dict(), 0)
        train(model, optimizer, own_batch, 48)
        assert len(hvd.allgather(model[0].weight[None].detach()).unique(dim=0)) == 1


def case_it_can_be_turned_off():
    assert train_apart(48, forget_broadcast, drift_check=False) is None
    with mock.patch.dict(os.environ, HVDRUN_DRIFT_CHECK="off"):
        assert train_apart(48, forget_broadcast) is None
    with (
        mock.patch.dict(os.environ, HVDRUN_DRIFT_CHECK="maybe"),
        pytest.raises(ValueError, match="HVDRUN_DRIFT_CHECK"),
    ):
        distributed(make_model())


def case_a_short_run_with_a_forgotten_broadcast_fails_at_the_end():
    for steps in (2, 11, 31):
        assert train_apart(steps, forget_broadcast) is None
        text = error_at_the_end()
        assert hvd.size() == 1 or ("2.weight" in text and "not broadcast" in text)


def case_a_difference_that_only_the_last_comparison_saw_fails_at_the_end():
    def change_late(model, _, step):
        if step == 55:
            model[2].weight += 1

    assert train_apart(70, change_late) is None
    text = error_at_the_end()
    assert hvd.size() == 1 or "between steps 48 and 64" in text


def case_a_learning_rate_that_differs_after_the_last_comparison_fails_at_the_end():
    def own_schedule(_, optimizer, step):
        if step == 18:
            optimizer.param_groups[0]["lr"] = 0.1

    assert train_apart(21, own_schedule) is None
    text = error_at_the_end()
    assert hvd.size() == 1 or "between steps 16 and 19" in text


def case_an_error_that_was_caught_does_not_come_again_at_the_end():
    model = make_model(seed=hvd.rank())
    optimizer = distributed(model, slow_sgd(model))
    with contextlib.suppress(hvd.ReplicaDriftError):
        train(model, optimizer, own_batch, 32)
    train(model, optimizer, own_batch, 2)
    assert error_at_the_end() is None


def case_replicas_that_were_made_equal_may_end_at_once():
    def broadcast(model):
        hvd.broadcast_parameters(model.state_dict(), hvd.size() - 1)

    def load(model):
        model.load_state_dict(make_model().state_dict())

    for before, make_equal, after in (1, load, 0), (5, broadcast, 0), (5, load, 1), (17, load, 1):
        model = make_model(seed=hvd.rank())
        optimizer = distributed(model, slow_sgd(model))
        make_equal(train(model, optimizer, own_batch, before))
        train(model, optimizer, own_batch, after)
        assert error_at_the_end() is None


def case_one_rank_may_change_its_weights_after_the_last_step():
    model = make_model()
    train(model, distributed(model), own_batch, 8)
    if hvd.rank() == 0:
        model[0].weight.data.zero_()
    assert error_at_the_end() is None


def case_a_rank_that_joined_while_the_replicas_were_apart_keeps_in_step():
    """NumPy's join copies nothing, so afterwards the ranks know of different comparisons."""
    model = make_model(seed=hvd.rank() == 0)
    optimizer = distributed(model, slow_sgd(model))
    train(model, optimizer, own_batch, 2 if hvd.rank() == 0 else 5)
    hvd_numpy.join()
    model.load_state_dict(make_model().state_dict())
    train(model, optimizer, own_batch, 2)
    assert error_at_the_end() is None
