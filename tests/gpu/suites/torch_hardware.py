"""What only a real GPU can show of hvdrun.torch. It needs only PyTorch, with Triton."""

import copy
import functools

import hvdrun.torch as hvd
import torch
from torch._dynamo.utils import counters
from torch._inductor import cudagraph_trees

from tests.gpu import hardware as gpu


def case_results_come_from_pytorchs_allocator():
    tensor = gpu.to_gpu(torch.ones(1024 * hvd.size(), 1024))
    for collective in (hvd.allgather, hvd.alltoall, hvd.reducescatter):
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        result = collective(tensor)
        # The allocator may hand out a block that is up to 1 MiB too large.
        assert 0 <= torch.cuda.max_memory_allocated() - before - result.nbytes <= 1 << 20
        assert (result == 1).all()
        del result


def case_lack_of_memory_is_pytorchs_error_on_that_rank():
    tensor = gpu.to_gpu(torch.ones(32 << 20, dtype=torch.uint8))
    torch.cuda.empty_cache()
    if hvd.rank() == 0:
        torch.cuda.set_per_process_memory_fraction(0.0)
    try:
        hvd.allgather(tensor)
    except torch.cuda.OutOfMemoryError:
        assert hvd.rank() == 0
    else:
        assert hvd.rank() > 0
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert (hvd.allgather(tensor) == 1).all()


def case_a_channels_last_model_trains_as_on_the_cpu():
    def train(model, place):
        optimizer = hvd.DistributedOptimizer(torch.optim.SGD(model.parameters(), lr=0.1))
        for step in range(4):
            generator = torch.Generator().manual_seed(step * hvd.size() + hvd.rank())
            optimizer.zero_grad()
            model(place(torch.randn(4, 3, 8, 8, generator=generator).double())).std().backward()
            optimizer.step()
        return model.cpu().state_dict()

    torch.manual_seed(0)
    layers = [torch.nn.Conv2d(3, 8, 3), hvd.SyncBatchNorm(8), torch.nn.Conv2d(8, 4, 3)]
    model = torch.nn.Sequential(*layers).double()
    on_gpu = gpu.to_gpu(copy.deepcopy(model)).to(memory_format=torch.channels_last)
    torch.testing.assert_close(train(on_gpu, gpu.to_gpu), train(model, torch.clone))


def train_on_own_batches(model, optimizer, ranks, scaler=None):
    """Does the work of `ranks`. In step 2, the last rank's loss overflows float16."""
    scaler = scaler or torch.amp.GradScaler(enabled=False)
    for step in range(5):
        optimizer.zero_grad()
        losses = []
        for rank in ranks:
            generator = torch.Generator("cpu").manual_seed(step * hvd.size() + rank)
            batch = gpu.to_gpu(torch.randn(8, 16, generator=generator, device="cpu"))
            overflows = scaler.is_enabled() and (step, rank) == (2, hvd.size() - 1)
            with torch.autocast("cuda", torch.float16, enabled=scaler.is_enabled()):
                losses.append(model(batch).float().square().mean() * (1e9 if overflows else 1))
        scaler.scale(sum(losses) / len(ranks)).backward()
        scaler.step(optimizer)
        scaler.update()
    return [parameter.detach() for parameter in model.parameters()], scaler.get_scale()


def check_beside_one_process(make_model, make_scaler=lambda: None, tolerance=1e-5, **options):
    outcomes = []
    for ranks in ([hvd.rank()], range(hvd.size())):
        torch.manual_seed(0)
        model = make_model()
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9, **options)
        if not outcomes:
            optimizer = hvd.DistributedOptimizer(optimizer, model.named_parameters())
        outcomes.append(train_on_own_batches(model, optimizer, ranks, make_scaler()))
    torch.testing.assert_close(*outcomes, atol=tolerance, rtol=0)
    return outcomes[0][1]


def small_model():
    layers = torch.nn.Linear(16, 16), torch.nn.Tanh(), torch.nn.Linear(16, 4)
    return gpu.to_gpu(torch.nn.Sequential(*layers))


def case_all_ranks_skip_a_step_that_overflows_on_one():
    """A fused optimizer is told of the overflow in a tensor, and is stepped all the same."""
    for fused in (False, True):
        make_scaler = functools.partial(torch.amp.GradScaler, init_scale=1024)
        assert check_beside_one_process(small_model, make_scaler, 2e-3, fused=fused) == 512


def case_a_model_with_parameters_on_the_cpu_and_on_the_gpu():
    def make_model():
        model = small_model()
        model[2].cpu().register_forward_pre_hook(lambda _module, inputs: inputs[0].cpu())
        return model

    check_beside_one_process(make_model)


def case_training_in_a_stream_of_its_own_with_the_gpu_as_the_default_device():
    with torch.device("cuda"), gpu.use_stream(gpu.Stream()):
        check_beside_one_process(small_model)


def case_a_model_that_is_replayed_as_cuda_graphs():
    def make_model():
        return torch.cuda.make_graphed_callables(small_model(), (gpu.to_gpu(torch.ones(8, 16)),))

    torch.manual_seed(0)
    model = make_model()
    optimizer = hvd.DistributedOptimizer(torch.optim.SGD(model.parameters(), lr=0.1))
    torch.manual_seed(0)
    alone = small_model()
    plain = torch.optim.SGD(alone.parameters(), lr=0.1)
    torch.testing.assert_close(
        train_on_own_batches(model, optimizer, [hvd.rank()]),
        train_on_own_batches(alone, plain, range(hvd.size())),
    )


def case_cuda_graphs_are_replayed_around_a_collective():
    def function(x):
        return hvd.allreduce(x.sin(), op=hvd.Sum).square().sum()

    compiled, skips = torch.compile(function, mode="reduce-overhead"), counters["inductor"].copy()
    for step in range(5):  # Inductor warms up, then records, then replays.
        outcomes = []
        for variant in (function, compiled):
            leaf = gpu.to_gpu(torch.arange(64.0) + step + hvd.rank()).requires_grad_()
            result = variant(leaf)
            result.backward()
            outcomes.append((result.detach().cpu(), leaf.grad.cpu()))
        torch.testing.assert_close(*outcomes, rtol=1e-4, atol=1e-4)
    assert counters["inductor"]["cudagraph_skips"] == skips["cudagraph_skips"]
    manager = cudagraph_trees.get_manager(torch.cuda.current_device(), create_if_none_exists=False)
    assert manager is not None and any(manager.roots.values())
