"""Ranks that reach different parameters, make different numbers of passes, or run out of data."""

import copy

import horovod.torch as hvd
import pytest
import torch
from hvdrun.common.process_sets import find_or_add
from torch import nn, optim
from torch.testing import assert_close

from tests.python.suites.models import (
    assert_same_weights,
    distributed,
    loss_of,
    make_model,
    own_batch,
    sgd,
    train,
    trained_alone,
)
from tests.python.suites.one_process import as_one_process, clip


def assert_same_everywhere(value):
    for theirs in hvd.allgather_object(value):
        assert_close(theirs, value, rtol=0, atol=0)


@as_one_process
def case_each_rank_reaches_another_optimizer(run):
    heads = nn.ModuleList([make_model(seed) for seed in range(2)])
    optimizers = [run.wrap(optim.Adam(head.parameters())) for head in heads]
    for step in range(3):
        heads.zero_grad()
        for rank in run.ranks:
            (run.share * loss_of(heads[(rank + step) % 2], run.batch(step, rank))).backward()
        clip(heads)
        for optimizer in optimizers:
            optimizer.step()
    return heads


@as_one_process
def case_ranks_make_different_numbers_of_passes_and_then_clip(run):
    model = make_model()
    optimizer = run.wrap(sgd(model))
    for step in range(4):
        optimizer.zero_grad()
        for rank in run.ranks:
            for number in range((rank + step + 1) % 3):
                (run.share * loss_of(model, run.batch(number, rank))).backward()
        clip(model)
        optimizer.step()
    return model


@as_one_process
def case_a_gradient_that_is_sparse_on_some_ranks(run):
    torch.manual_seed(0)
    table = nn.Embedding(6, 2, sparse=True).double()
    optimizer = run.wrap(optim.SGD(table.parameters(), 0.1))
    for step in range(3):
        optimizer.zero_grad()
        for rank in run.ranks:
            rows = [table(torch.tensor([rank, 5])), table.weight, None][(rank + step) % 3]
            if rows is not None:
                (run.share * rows.square().sum()).backward()
        optimizer.step()
    return table


def case_differences_without_a_right_result_raise_on_all_ranks():
    if hvd.size() == 1:
        return
    heads = nn.ModuleList([make_model(), make_model()])
    optimizers = [distributed(head, backward_passes_per_step=2) for head in heads]
    with pytest.raises(RuntimeError, match="must wrap and step the same optimizers"):
        optimizers[hvd.rank() % 2].step()
    loss_of(heads[hvd.rank() % 2], own_batch(0)).backward()
    with pytest.raises(RuntimeError, match=r"call optimizer.synchronize\(\) before"):
        clip(heads)

    model = make_model()
    optimizer = distributed(model)
    loss_of(model, own_batch(0)).backward()
    with pytest.raises(RuntimeError, match=r"rank 1 has cleared the gradient of 0\.bias"):
        if hvd.rank() == 1:
            optimizer.zero_grad()
            loss_of(model, own_batch(1)).backward()
        optimizer.step()


def case_an_optimizer_that_only_some_ranks_have_collected():
    model = make_model()
    old = [distributed(model)]
    optimizer = distributed(model[2])
    if hvd.rank() % 2:
        old.clear()
    train(model, optimizer, own_batch)
    reference = make_model()
    alone = sgd(reference[2])
    for step in range(4):
        alone.zero_grad()
        batch = [hvd.allgather(part) for part in own_batch(step)]
        loss_of(reference, batch).backward()
        alone.step()
    assert_same_weights(model, reference)


@as_one_process
def case_join_levels_weights_state_and_schedulers(run):
    model = make_model()
    optimizer = run.wrap(optim.Adam(model.parameters(), 0.01), backward_passes_per_step=2)
    scheduler = optim.lr_scheduler.CosineAnnealingLR(optimizer, 20)
    for epoch in range(2):
        batches = {rank: 2 * ((rank + epoch) % 3) + 2 * epoch for rank in run.ranks}
        for number in range(max(batches.values())):
            for rank in (rank for rank in run.ranks if number < batches[rank]):
                (run.share * loss_of(model, run.batch(number, rank))).backward()
            if number % 2:
                clip(model)
                optimizer.step()
                optimizer.zero_grad()
                scheduler.step()
        if run.is_distributed:
            hvd.join()
            assert_same_everywhere(optimizer.state_dict()["state"])
    return model


@as_one_process
def case_joining_between_two_passes_beside_a_collective_in_each_batch(run):
    model = make_model()
    optimizer = run.wrap(sgd(model), backward_passes_per_step=4, groups=2)
    for epoch in range(2):
        batches = {rank: [8, 6, 3, 5][(rank + epoch) % hvd.size()] for rank in run.ranks}
        for number in range(max(batches.values())):
            for rank in (rank for rank in run.ranks if number < batches[rank]):
                (run.share * loss_of(model, run.batch(number, rank))).backward()
            if run.is_distributed:
                hvd.allreduce(torch.ones(1), name="metric")
            if number % 4 == 3:
                clip(model)
                optimizer.step()
                optimizer.zero_grad()
        if run.is_distributed:
            hvd.join()
    return model


@as_one_process
def case_join_leaves_out_what_a_generator_left_on_the_discriminator(run):
    judge, maker = make_model(), make_model(1)
    maker[2] = nn.Linear(8, 5).double()
    for_judge, for_maker = run.wrap(sgd(judge), backward_passes_per_step=2), run.wrap(sgd(maker))

    def backward(forward, number, ranks):
        sum(run.share * loss_of(forward, run.batch(number, rank)) for rank in ranks).backward()

    for step in range(max(run.ranks) + 1):
        ranks = [rank for rank in run.ranks if step <= rank]
        judge.zero_grad()
        backward(judge, step, ranks)
        backward(lambda x: judge(maker(x).detach()), 10 + step, ranks)
        for_judge.step()
        maker.zero_grad()
        backward(lambda x: judge(maker(x)), 20 + step, ranks)
        for_maker.step()
    if run.is_distributed:
        hvd.join()
    return nn.ModuleList([judge, maker])


class Delegating(optim.lr_scheduler.LRScheduler):
    """Holds another scheduler, as schedulers for warming up often do."""

    def __init__(self, inner):
        self.optimizer, self.inner = inner.optimizer, inner

    def step(self):
        self.inner.step()


@as_one_process
def case_join_levels_a_gradient_scaler_and_a_scheduler_inside_another(run):
    model = make_model()
    optimizer = run.wrap(sgd(model))
    scheduler = Delegating(optim.lr_scheduler.ExponentialLR(optimizer, 0.8))
    scaler = torch.amp.GradScaler("cpu", init_scale=4, growth_interval=2)
    for epoch in range(3):
        batches = {rank: 1 + 2 * ((rank + epoch) % 2) for rank in run.ranks}
        for number in range(max(batches.values())):
            optimizer.zero_grad()
            for rank in (rank for rank in run.ranks if number < batches[rank]):
                scaler.scale(run.share * loss_of(model, run.batch(number, rank))).backward()
            scaler.step(optimizer)
            scaler.update()
            scheduler.step()
        if run.is_distributed:
            hvd.join()
    return model


@as_one_process
def case_join_keeps_gradients_that_no_step_has_used(run):
    model = make_model()
    optimizer = run.wrap(sgd(model), backward_passes_per_step=3)
    for rank in run.ranks:
        for number in range(rank + 1):
            (run.share * loss_of(model, run.batch(number, rank))).backward()
    if run.is_distributed:
        hvd.join()
    optimizer.step()
    return model


def case_join_with_sparse_embeddings_and_sync_batch_norm():
    torch.manual_seed(0)
    table, norm = nn.Embedding(9, 4, sparse=True).double(), hvd.SyncBatchNorm(4).double()
    model = nn.Sequential(table, norm)
    reference = nn.Sequential(copy.deepcopy(table), nn.BatchNorm1d(4).double())
    plain = [optim.SparseAdam(reference[0].parameters()), sgd(reference[1])]
    wrapped = [distributed(table, optim.SparseAdam(table.parameters())), distributed(norm)]

    def step(model, optimizers, ranks, number, share):
        rows = torch.tensor([(rank + number + i * i) % 9 for rank in ranks for i in range(3)])
        model.zero_grad()
        (share * model(rows).sin().sum()).backward()
        for optimizer in optimizers:
            optimizer.step()

    # Rank 0 has no batch at all, unless it is alone.
    batches = [rank if hvd.size() > 1 else 1 for rank in range(hvd.size())]
    for number in range(batches[hvd.rank()]):
        step(model, wrapped, [hvd.rank()], number, 1)
    hvd.join()
    for number in range(max(batches)):
        ranks = [rank for rank, count in enumerate(batches) if number < count]
        step(reference, plain, ranks, number, 1 / hvd.size())
    assert_same_weights(model, reference, 1e-9)


def case_join_levels_each_process_set_by_itself():
    sets = [find_or_add(hvd.ProcessSet(range(i, hvd.size(), 2))) for i in range(min(2, hvd.size()))]
    own, weight = sets[hvd.rank() % 2], nn.Parameter(torch.zeros(()))
    optimizer = hvd.DistributedOptimizer(optim.SGD([weight], 1), op=hvd.Sum, process_set=own)
    for _ in range(hvd.rank()):
        optimizer.zero_grad()
        weight.backward()
        optimizer.step()
    hvd.join()
    assert -weight.item() == sum(own.ranks)


def case_join_as_a_barrier_changes_nothing():
    model = make_model(seed=hvd.rank())
    optimizer = distributed(model)
    train(model, optimizer, own_batch, steps=1)
    before = copy.deepcopy(model.state_dict())
    hvd.join()
    assert_close(model.state_dict(), before, rtol=0, atol=0)


def case_the_gradient_of_an_allgather_beside_a_joined_rank():
    if rank := hvd.rank():
        rows = torch.full([rank], float(rank), requires_grad=True)
        hvd.allgather(rows).square().sum().backward()
        assert_close(rows.grad, 2 * rows.detach() * (hvd.size() - 1) / hvd.size())
    hvd.join()


def case_one_rank_moves_its_model_between_two_passes():
    model = make_model()
    optimizer = distributed(model, backward_passes_per_step=2)
    loss_of(model, own_batch(0)).backward()
    if hvd.rank() == 0:
        model.to(model[0].weight.device).double()
    hvd.barrier()
    optimizer.step()
    assert_same_weights(model, trained_alone(steps=1))
