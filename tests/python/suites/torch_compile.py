"""Collectives and training under torch.compile. SUITE_COMPILER names the compiler."""

import functools
import os
from unittest import mock

import horovod.torch as hvd
import pytest
import torch
from hvdrun.torch import compiling
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.testing import assert_close

from tests.python.suites.models import (
    assert_same_weights,
    distributed,
    loss_of,
    make_model,
    own_batch,
    sgd,
    trained_alone,
)
from tests.python.suites.one_process import as_one_process, clip

compiled = functools.partial(torch.compile, backend=os.environ["SUITE_COMPILER"])
ONE_GRAPH = hasattr(torch.library, "EffectType")


def assert_compiles_alike(function, **options):
    outcomes = []
    for variant in (function, compiled(function, **options)):
        leaf = (torch.arange(2.0 * hvd.size()) + hvd.rank()).requires_grad_()
        result = variant(leaf)
        outcomes.append((result, torch.autograd.grad(result.square().sum(), leaf)))
    assert_close(*outcomes)


def case_allreduce_and_broadcast_stay_in_the_graph():
    def function(x):
        first, second = hvd.grouped_allreduce([x * 2, x.sin()], op=hvd.Sum, name="pair")
        return hvd.allreduce(first * second) + hvd.broadcast(x * hvd.rank(), hvd.size() - 1)

    assert_compiles_alike(function, fullgraph=ONE_GRAPH)


def case_result_that_one_rank_ignores_is_still_reduced():
    @compiled(fullgraph=ONE_GRAPH)
    def function(x):
        total = hvd.allreduce(x, op=hvd.Sum, name="ignored")
        return total if hvd.rank() == 0 else x + 1

    assert function(torch.ones(1)).item() == (2 if hvd.rank() else hvd.size())


def case_the_operators_for_a_gpu_do_the_same():
    torch.compiler.reset()
    with mock.patch.object(compiling, "_are_on_cpu", lambda tensors: False):
        case_allreduce_and_broadcast_stay_in_the_graph()
        case_result_that_one_rank_ignores_is_still_reduced()


def case_inductor_leaves_a_collective_out_of_its_cuda_graphs():
    """The tensors are fakes of CUDA ones, so Inductor is stopped before it would make kernels."""
    from torch._inductor.scheduler import Scheduler
    from torch._inductor.utils import is_cudagraph_unsafe_op

    class Stop(BaseException):
        pass

    captured, outside, tagged = [], [], []

    def note_partitions(scheduler):
        for nodes, signature in zip(*scheduler.graph_partition(), strict=True):
            for node in nodes:
                if name := str(getattr(node.node, "op_overload", None) or ""):
                    (outside if signature.skip_cudagraph else captured).append(name)
                    tagged.extend([name] * is_cudagraph_unsafe_op(node.node))
        raise Stop

    @torch.compile(mode="reduce-overhead", fullgraph=True)
    def function(x):
        hvd.broadcast(x, 0)
        return hvd.allreduce(x @ x) @ x

    stopping = mock.patch.object(Scheduler, "codegen", note_partitions)
    with FakeTensorMode(allow_non_fake_inputs=True), stopping, pytest.raises(Stop):
        function(torch.empty(4, 4, device="cuda"))
    assert captured == ["aten.mm.out"] * 2
    order, collective = "hvdrun.order.default", "hvdrun.gpu_collective.default"
    assert outside == [order, collective, order] * 2
    # Some versions of Inductor have no other reason to leave it out.
    assert tagged == [collective] * 2


def case_other_calls_break_the_graph():
    def function(x):
        x = hvd.reducescatter(hvd.allgather(hvd.alltoall(x * 2)))
        x = hvd.sendrecv(x, (hvd.rank() + 1) % hvd.size(), (hvd.rank() - 1) % hvd.size())
        hvd.barrier()
        extra = hvd.synchronize(hvd.allreduce_async(x.detach()))
        return x + hvd.allreduce_(extra) + hvd.SyncBatchNorm(1)(x[:, None])[:, 0]

    assert_compiles_alike(function)


def case_training_step():
    model = make_model()
    optimizer = distributed(model)

    @compiled
    def step(batch):
        optimizer.zero_grad()
        loss_of(model, batch).backward()
        optimizer.step()

    for number in range(4):
        step(own_batch(number))
    assert_same_weights(model, trained_alone())


@as_one_process
def case_clipping_after_fewer_passes_than_announced(run):
    model = make_model()
    optimizer = run.wrap(sgd(model), backward_passes_per_step=2)
    compiled_clip = compiled(clip) if run.is_distributed else clip
    for passes in (2, 1):
        optimizer.zero_grad()
        for number in range(passes):
            run.loss(model, number).backward()
        compiled_clip(model)
        optimizer.step()
    return model


@as_one_process
def case_compiled_autograd(run):
    model = make_model()
    optimizer = run.wrap(sgd(model))
    for number in range(2):
        optimizer.zero_grad()
        with torch._dynamo.config.patch(compiled_autograd=run.is_distributed):
            compiled(lambda loss: loss.backward())(run.loss(model, number))
        clip(model)
        optimizer.step()
    return model
