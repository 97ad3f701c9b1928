"""DistributedOptimizer against one process on the whole batch."""

import warnings

import horovod.torch as hvd
import pytest
import torch
from hvdrun.common.process_sets import find_or_add
from torch import nn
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
    whole_batch,
)


def case_training_ends_at_the_weights_of_one_process():
    for make in (sgd, lambda model: torch.optim.AdamW(model.parameters(), lr=0.01)):
        model = make_model(seed=hvd.rank())
        optimizer = distributed(model, make(model))
        hvd.broadcast_parameters(model.state_dict(), root_rank=0)
        assert_same_weights(train(model, optimizer, own_batch, 20), trained_alone(make, 20))


def case_options_do_not_change_the_result():
    for make_options, tolerance in [
        (lambda p: {"gradient_predivide_factor": 4.0}, 1e-12),
        (lambda p: {"groups": 3}, 1e-12),
        (lambda p: {"groups": 100}, 1e-12),
        (lambda p: {"groups": [[p[3], p[0]], []]}, 1e-12),
        (lambda p: {"gradient_predivide_factor": 4.0, "groups": 2}, 1e-12),
        (lambda p: {"compression": hvd.Compression.bf16}, 1e-2),
        (lambda p: {"compression": hvd.Compression.fp16}, 1e-3),
        (lambda p: {"compression": hvd.Compression.fp16, "groups": 1}, 1e-3),
    ]:
        model = make_model()
        optimizer = distributed(model, **make_options(list(model.parameters())))
        assert_same_weights(train(model, optimizer, own_batch), trained_alone(), tolerance)


def case_accumulated_passes_are_summed():
    model, reference = make_model(), make_model()
    optimizer, alone = distributed(model, backward_passes_per_step=3), sgd(reference)
    for step, passes in enumerate([3, 2, 3, 1]):
        if step == 3:
            optimizer.set_backward_passes_per_step(1)
        for trained, stepper, batches in [
            (model, optimizer, own_batch),
            (reference, alone, whole_batch),
        ]:
            stepper.zero_grad()
            for i in range(passes):
                loss_of(trained, batches(3 * step + i)).backward()
            stepper.step()
    assert_same_weights(model, reference)


def case_a_gradient_that_only_some_ranks_have_counts_as_zeros_on_the_rest():
    used, unused = nn.Parameter(torch.zeros(2)), nn.Parameter(torch.zeros(2))
    frozen = nn.Parameter(torch.zeros(2), requires_grad=False)
    groups = [{"params": [used, frozen]}, {"params": [unused]}]
    optimizer = hvd.DistributedOptimizer(torch.optim.SGD(groups, lr=1))
    assert len(set(optimizer._parameter_names.values())) == 3
    if hvd.rank() == 0:
        used.sum().backward()
    optimizer.step()
    assert_close(used.detach(), torch.full([2], -1 / hvd.size()))
    assert unused.grad is None and frozen.grad is None


def case_sparse_gradients():
    rank, size = hvd.rank(), hvd.size()
    for as_dense in (False, True):
        table = nn.Embedding.from_pretrained(torch.zeros(6, 2), freeze=False, sparse=True)
        optimizer = distributed(table, torch.optim.SGD([table.weight], 1), sparse_as_dense=as_dense)
        for step in range(2):
            optimizer.zero_grad()
            if step == 0 or rank == 0:
                table(torch.tensor([rank, 5])).sum().backward()
            optimizer.step()
        assert table.weight.grad.is_sparse
        uses = torch.tensor([2, *[1] * (size - 1), *[0] * (5 - size), size + 1])
        assert_close(table.weight[:, 0].detach(), -uses / size)


def case_clipping_between_synchronize_and_step():
    model, reference = make_model(), make_model()
    optimizer, alone = distributed(model), sgd(reference)
    loss_of(model, own_batch(0)).backward()
    loss_of(reference, whole_batch(0)).backward()
    optimizer.synchronize()
    for clipped in (model, reference):
        nn.utils.clip_grad_norm_(clipped.parameters(), 0.01)
    with warnings.catch_warnings(), optimizer.skip_synchronize():
        warnings.simplefilter("error")
        optimizer.step()
    alone.step()
    assert_same_weights(model, reference)


def case_closures():
    def lbfgs(model):
        return torch.optim.LBFGS(model.parameters(), max_iter=3)

    def step(model, optimizer, batch, average):
        def closure():
            optimizer.zero_grad()
            loss = loss_of(model, batch)
            loss.backward()
            return average(loss.detach())

        return optimizer.step(closure)

    for make in (sgd, lbfgs):
        model, reference = make_model(), make_model()
        loss = step(model, distributed(model, make(model)), own_batch(0), hvd.allreduce)
        assert_close(loss, step(reference, make(reference), whole_batch(0), lambda x: x))
        assert_same_weights(model, reference, 1e-10)


def case_grad_scaler_skips_a_step_on_all_ranks():
    def with_synchronize(scaler, optimizer):
        optimizer.synchronize()
        scaler.unscale_(optimizer)
        with optimizer.skip_synchronize():
            scaler.step(optimizer)

    for finish_step in (with_synchronize, lambda scaler, optimizer: scaler.step(optimizer)):
        model = make_model().float()
        optimizer, scaler = distributed(model), torch.amp.GradScaler("cpu", init_scale=1024)
        for step in [0, 1, None, 2, 3]:
            optimizer.zero_grad()
            loss = loss_of(model, [part.float() for part in own_batch(step or 0)])
            overflow = step is None and hvd.rank() == hvd.size() - 1
            scaler.scale(loss * (torch.inf if overflow else 1)).backward()
            with warnings.catch_warnings():
                warnings.simplefilter("error")
                finish_step(scaler, optimizer)
            scaler.update()
        assert scaler.get_scale() == 512
        assert_same_weights(model, trained_alone().float(), 1e-6)


def case_only_members_of_a_process_set_reduce():
    even = find_or_add(hvd.ProcessSet(range(0, hvd.size(), 2)))
    weight = nn.Parameter(torch.zeros(()))
    optimizer = hvd.DistributedOptimizer(torch.optim.SGD([weight], 1), op=hvd.Sum, process_set=even)
    (weight * hvd.rank()).backward()
    optimizer.step()
    assert -weight.item() == (sum(even.ranks) if even.included() else hvd.rank())


def case_adasum_merges_the_local_updates():
    model, reference = make_model(), make_model()
    starts = [parameter.detach().clone() for parameter in reference.parameters()]
    optimizer = distributed(model, torch.optim.Adam(model.parameters()), op=hvd.Adasum)
    train(model, optimizer, own_batch, steps=1)
    train(reference, torch.optim.Adam(reference.parameters()), own_batch, steps=1)
    for parameter, start in zip(reference.parameters(), starts, strict=True):
        parameter.data = start + hvd.allreduce(parameter.data - start, op=hvd.Adasum)
    assert_same_weights(model, reference)


def case_bf16_compression_keeps_the_range_of_float32():
    weight = nn.Parameter(torch.zeros(2))
    optimizer = distributed(nn.ParameterList([weight]), compression=hvd.Compression.bf16)
    gradient = torch.tensor([2.0**100, 2.0**-100])
    weight.backward(gradient.clone())
    assert_close(weight.grad, gradient, rtol=0, atol=0)
    optimizer.step()


def case_gradients_are_on_their_way_while_backward_runs():
    model = make_model()
    optimizer, others_parts = distributed(model), []

    def look_at_the_last_layer(_):
        # This is agreed after the gradients that were sent before it, so they are done by then.
        hvd.allreduce(torch.zeros(100_000), name="later")
        others_parts.append(model[2].bias.grad.clone())

    model[0].weight.register_hook(look_at_the_last_layer)
    loss_of(model, own_batch(0)).backward()
    assert_close(others_parts, [model[2].bias.grad], rtol=0, atol=0)
    optimizer.step()


def case_passes_before_the_last_do_not_communicate():
    model = make_model()
    optimizer = distributed(model, backward_passes_per_step=3)
    if hvd.rank() == 0:
        for number in range(2):
            loss_of(model, own_batch(number)).backward()
    hvd.barrier()
    optimizer.step()
    assert len(hvd.allgather(model[0].weight[None].detach()).unique(dim=0)) == 1


def case_wrapper_is_the_users_optimizer():
    model = make_model()
    plain, calls = sgd(model), []
    plain.note = "kept"
    plain.register_step_post_hook(lambda *_: calls.append("done"))
    train(model, plain, whole_batch, steps=1)
    optimizer = distributed(model, plain)
    assert optimizer is plain and optimizer.note == "kept" and len(optimizer.state) == 4
    assert type(optimizer).__name__ == "SGD" and isinstance(optimizer, torch.optim.SGD)
    assert "horovod" in str(type(optimizer))
    assert optimizer._parameter_names == {p: name for name, p in model.named_parameters()}
    optimizer.register_step_pre_hook(lambda *_: calls.append("step"))
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 1, gamma=0.5)
    train(model, optimizer, own_batch, steps=1)
    scheduler.step()
    assert calls == ["done", "step", "done"] and optimizer.param_groups[0]["lr"] == 0.05


def case_dropped_wrapper_takes_its_hooks_along():
    model = make_model()
    distributed(model)
    assert_same_weights(train(model, distributed(model), own_batch), trained_alone())


def case_bad_arguments():
    model = make_model()
    named = list(model.named_parameters())
    for options in [
        {"named_parameters": model.parameters()},
        {"named_parameters": [("same", parameter) for _, parameter in named]},
        {"named_parameters": named[1:]},
        {"backward_passes_per_step": 0},
        {"gradient_predivide_factor": 2.0, "op": hvd.Sum},
        {"groups": -1},
    ]:
        with pytest.raises(ValueError):
            hvd.DistributedOptimizer(sgd(model), **options)


def case_step_after_synchronize_warns_and_does_not_reduce_again():
    weight = nn.Parameter(torch.zeros(()))
    optimizer = hvd.DistributedOptimizer(torch.optim.SGD([weight], 1), op=hvd.Sum)
    weight.backward()
    optimizer.synchronize()
    with pytest.warns(UserWarning, match=r"step\(\) called without optimizer.skip_synchronize\(\)"):
        optimizer.step()
    assert weight.item() == -hvd.size()


def case_a_gradient_that_was_reduced_for_another_op_is_refused():
    model = make_model()
    averaging, summing = distributed(model), distributed(model, op=hvd.Sum)
    assert_same_weights(train(model, averaging, own_batch), trained_alone())
    loss_of(model, own_batch(0)).backward()
    if hvd.size() > 1:
        with pytest.raises(RuntimeError, match="reduced for another optimizer"):
            summing.step()
