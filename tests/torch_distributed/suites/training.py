"""PyTorch's ways to train give the weights that they give on Gloo, and those of one process."""

import os
from pathlib import Path

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as checkpoint
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks, powerSGD_hook
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.optim import ZeroRedundancyOptimizer
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.nn.parallel import DistributedDataParallel

from tests.torch_distributed.suites.world import assert_same, start

RANK, SIZE, GLOO = start()
OURS = dist.group.WORLD


def network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(5, 12 * SIZE), nn.Tanh(), nn.Linear(12 * SIZE, 7)).double()


def adam(model):
    return torch.optim.Adam(model.parameters(), lr=0.05)


def train(model, optimizer, steps=range(4), rows=slice(RANK, None, SIZE)):
    for step in steps:
        generator = torch.Generator().manual_seed(step)
        batch = torch.randn(3 * SIZE, 5, generator=generator, dtype=torch.float64)
        optimizer.zero_grad()
        (model(batch[rows]) - 1).square().mean().backward()
        optimizer.step()
    return [p.full_tensor() if isinstance(p, DTensor) else p for p in model.parameters()]


def assert_like_gloo(weights_on):
    """Sums of more than two ranks are rounded in another order."""
    ours = weights_on(OURS)
    error = 0 if SIZE == 2 else 1e-10
    torch.testing.assert_close(ours, weights_on(GLOO), rtol=error, atol=error)
    return ours


def assert_right(weights_on):
    alone = train(model := network(), adam(model), rows=slice(None))
    torch.testing.assert_close(assert_like_gloo(weights_on), alone, rtol=1e-9, atol=1e-9)


def mesh_of(group):
    return DeviceMesh.from_group(group, "cpu")


def sharded(mesh):
    model = network()
    for part in (model[0], model[2], model):
        fully_shard(part, mesh=mesh)
    return model


def case_ddp():
    for options in (
        {},
        {"gradient_as_bucket_view": True, "bucket_cap_mb": 0.0001},
        {"find_unused_parameters": True},
        {"static_graph": True},
    ):

        def weights_on(group, options=options):
            model = DistributedDataParallel(network(), process_group=group, **options)
            return train(model, adam(model))

        assert_right(weights_on)


def case_ddp_with_uneven_inputs():
    def weights_on(group):
        model = DistributedDataParallel(network(), process_group=group)
        with model.join():
            return train(model, torch.optim.SGD(model.parameters(), 0.1), range(2 + RANK))

    assert_like_gloo(weights_on)


def case_ddp_with_sparse_gradients():
    def weights_on(group):
        torch.manual_seed(0)
        table = nn.Embedding(9, 3, sparse=True).double()
        model = DistributedDataParallel(table, process_group=group)
        model(torch.tensor([RANK, 8])).square().sum().backward()
        return table.weight.grad.to_dense()

    assert_like_gloo(weights_on)


def case_ddp_with_communication_hooks():
    def plain(group):
        model = DistributedDataParallel(network(), process_group=group)
        model.register_comm_hook(group, default_hooks.allreduce_hook)
        return train(model, adam(model))

    def power_sgd(group):
        model = DistributedDataParallel(network(), process_group=group)
        state = powerSGD_hook.PowerSGDState(group, start_powerSGD_iter=2)
        model.register_comm_hook(state, powerSGD_hook.powerSGD_hook)
        return train(model, torch.optim.SGD(model.parameters(), 0.1))

    assert_right(plain)
    assert_like_gloo(power_sgd)


def case_zero_redundancy_optimizer():
    def weights_on(group):
        model = DistributedDataParallel(network(), process_group=group)
        optimizer = ZeroRedundancyOptimizer(model.parameters(), torch.optim.Adam, group, lr=0.05)
        weights = train(model, optimizer)
        optimizer.consolidate_state_dict()
        assert RANK or len(optimizer.state_dict()["state"]) == len(weights)
        return weights

    assert_right(weights_on)


def case_fsdp2():
    assert_right(lambda group: train(model := sharded(mesh_of(group)), adam(model)))


def case_fsdp2_on_a_mesh_of_two_dimensions():
    rows = 2 - SIZE % 2
    mesh = init_device_mesh("cpu", (rows, SIZE // rows), mesh_dim_names=("copies", "shards"))
    assert dist.get_backend(mesh.get_group("copies")) == "hvdrun"
    alone = train(model := network(), adam(model), rows=slice(None))
    torch.testing.assert_close(train(model := sharded(mesh), adam(model)), alone)


def case_tensor_parallel():
    def weights_on(group):
        plan = {"0": ColwiseParallel(), "2": RowwiseParallel()}
        model = parallelize_module(network(), mesh_of(group), plan)
        return train(model, adam(model), rows=slice(None))

    assert_right(weights_on)


def case_dtensor_changes_its_placement():
    whole, mesh = torch.arange(35.0).view(5, 7), mesh_of(OURS)
    places = [Shard(0), Shard(1), Replicate()]
    starts = [distribute_tensor(whole, mesh, [place]) for place in places]
    starts.append(DTensor.from_local(whole * (RANK == SIZE - 1), mesh, [Partial()]))
    for tensor in starts:
        for place in places:
            assert_same(tensor.redistribute(mesh, [place]).full_tensor(), whole)


def case_a_checkpoint_resumes_on_either_back_end():
    expected = train(model := network(), adam(model), rows=slice(None))
    for number, (writer, reader) in enumerate([(OURS, GLOO), (GLOO, OURS)]):
        for save in (checkpoint.save, lambda *a, **k: checkpoint.async_save(*a, **k).result()):
            folder = Path(os.environ["SUITE_FOLDER"], f"{number}-{save.__name__}")
            model = sharded(mesh_of(writer))
            train(model, optimizer := adam(model), range(2))
            state = dict(zip("ab", get_state_dict(model, optimizer), strict=True))
            save(state, checkpoint_id=folder, process_group=writer)

            model = sharded(mesh_of(reader))
            state = dict(zip("ab", get_state_dict(model, optimizer := adam(model)), strict=True))
            checkpoint.load(state, checkpoint_id=folder, process_group=reader)
            set_state_dict(
                model, optimizer, model_state_dict=state["a"], optim_state_dict=state["b"]
            )
            torch.testing.assert_close(train(model, optimizer, range(2, 4)), expected)


def case_a_compiled_step_may_break_its_graph_for_calls():
    def step(x):
        y = x * 2
        dist.all_reduce(y)
        dist.barrier()
        dist.all_reduce(y, async_op=True).wait()
        parts = [torch.empty_like(y) for _ in range(SIZE)]
        dist.all_gather(parts, y, async_op=True).get_future().wait()
        return parts[-1] + 1

    compiled = torch.compile(step, backend="aot_eager")
    for _ in range(2):
        assert_same(compiled(torch.ones(3)), torch.full((3,), 2.0 * SIZE**2 + 1))
