"""Broadcasts of models and optimizers, and SyncBatchNorm."""

import copy

import horovod.torch as hvd
import pytest
import torch
from torch import nn
from torch.testing import assert_close

from tests.python.suites.models import (
    assert_same_weights,
    distributed,
    make_model,
    train,
    whole_batch,
)


def case_broadcast_parameters_takes_dicts_and_lists():
    root = hvd.size() - 1
    for view in (
        lambda model: model.state_dict(),
        lambda model: list(model.parameters()),
        lambda model: list(model.named_parameters()),
    ):
        model = make_model(seed=hvd.rank())
        hvd.broadcast_parameters(view(model), root)
        assert_same_weights(model, make_model(seed=root), 0)
    with pytest.raises(ValueError):
        hvd.broadcast_parameters(model, 0)
    with pytest.raises(ValueError, match="bias has no shape yet"):
        hvd.broadcast_parameters(nn.LazyLinear(2).state_dict(), 0)


def case_optimizer_state_reaches_ranks_that_have_none():
    for name in ["SGD", "Adam", "AdamW", "Adagrad", "Adamax", "ASGD", "NAdam", "RMSprop", "Rprop"]:
        kind, options = getattr(torch.optim, name), {"momentum": 0.5} if name == "SGD" else {}
        reference = make_model()
        saved = kind(reference.parameters(), lr=0.01, **options)
        train(reference, saved, whole_batch, steps=2)
        model = make_model()
        optimizer = distributed(model, kind(model.parameters(), lr=0.7, **options))
        expected = copy.deepcopy(saved.state_dict())
        optimizer = saved if hvd.rank() == 0 else optimizer
        hvd.broadcast_optimizer_state(optimizer, root_rank=0)
        actual = optimizer.state_dict()
        assert actual["param_groups"] == expected["param_groups"]
        # On a GPU, PyTorch's loader chooses the device of scalars such as the step.
        assert_close(actual["state"], expected["state"], atol=0, rtol=0, check_device=False)


def case_weights_stay_the_same_when_only_the_root_has_resumed():
    model = make_model()
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.1, weight_decay=0.5)
    if hvd.rank() == 0:
        train(model, optimizer, whole_batch, steps=1)
    hvd.broadcast_parameters(model.state_dict(), 0)
    before = copy.deepcopy(model)
    hvd.broadcast_optimizer_state(optimizer, 0)
    assert_same_weights(model, before, 0)


def case_a_new_optimizer_is_broadcast_without_a_step():
    model = make_model()
    model[0].bias.requires_grad_(False)
    betas = (0.5 + hvd.rank() / 10, 0.9)
    optimizer = distributed(model, torch.optim.AdamW(model.parameters(), 0.1, betas))
    group = optimizer.param_groups[0]
    hvd.broadcast_optimizer_state(optimizer, 0)
    assert not optimizer.state and group["betas"] == (0.5, 0.9)
    assert model[0].bias.grad is None and not model[0].weight.grad.any()
    optimizer.step()
    assert_same_weights(model, make_model(), 0)

    for kind in (torch.optim.SparseAdam, torch.optim.SGD):
        table = nn.Embedding(3, 2, sparse=True)
        hvd.broadcast_optimizer_state(distributed(table, kind(table.parameters())), 0, model=table)
        assert table.weight.grad.is_sparse
    with pytest.raises(ValueError, match="LBFGS"):
        hvd.broadcast_optimizer_state(torch.optim.LBFGS(model.parameters()), 0)


def case_sync_batch_norm_matches_the_whole_batch():
    rank, size = hvd.rank(), hvd.size()
    counts = [3, 0, 1, 5][:size]
    for plain, tail, options in [
        (nn.BatchNorm1d, (), {}),
        (nn.BatchNorm2d, (3, 2), {"momentum": None}),
        (nn.BatchNorm1d, (2,), {"affine": False, "track_running_stats": False}),
    ]:
        torch.manual_seed(0)
        reference, synced = plain(4, **options).double(), hvd.SyncBatchNorm(4, **options).double()
        for parameter in reference.parameters():
            nn.init.normal_(parameter)
        synced.load_state_dict(reference.state_dict())
        for _ in range(2):
            whole, weights = torch.randn(2, sum(counts), 4, *tail, dtype=torch.float64)
            own = whole.split(counts)[rank].clone().requires_grad_()
            expected, actual = reference(whole.requires_grad_()), synced(own)
            (expected * weights).sum().backward()
            (actual * weights.split(counts)[rank]).sum().backward()
            assert_close(actual, expected.split(counts)[rank])
            assert_close(own.grad, whole.grad.split(counts)[rank])
        for ours, theirs in zip(synced.parameters(), reference.parameters(), strict=True):
            assert_close(hvd.allreduce(ours.grad, op=hvd.Sum), theirs.grad)
        assert_close(synced.state_dict(), reference.state_dict())
        assert_close(synced.eval()(own), reference.eval()(whole).split(counts)[rank])


def case_sync_batch_norm_keeps_precision():
    whole = 1000 + torch.randn(8 * hvd.size(), 2, generator=torch.Generator().manual_seed(0))
    own = whole.chunk(hvd.size())[hvd.rank()]
    expected = nn.BatchNorm1d(2).double()(whole.double()).chunk(hvd.size())[hvd.rank()]
    assert_close(hvd.SyncBatchNorm(2)(own), expected.float(), atol=1e-3, rtol=0)

    layer, half = hvd.SyncBatchNorm(2), (own - 1000).bfloat16().requires_grad_()
    layer(half).sum().backward()
    assert (half.grad.dtype, layer.weight.grad.dtype) == (torch.bfloat16, torch.float32)
