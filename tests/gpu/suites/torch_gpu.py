"""hvdrun.torch with GPU tensors: on the doubles if DOUBLE_RUNTIME is set, else on real GPUs. The
CPU path gives the expected results. It needs only PyTorch, since GPU machines may lack pytest."""

import functools
import os

import hvdrun.torch as hvd
import torch

if "DOUBLE_RUNTIME" in os.environ:
    from tests.gpu import posing as gpu
else:
    from tests.gpu import hardware as gpu

FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
INTEGERS = [torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]
COMPLEX = [torch.complex64, torch.complex128]
TYPES = [*FLOATS, *INTEGERS, *COMPLEX, torch.bool]


def own(dtype, *shape):
    generator = torch.Generator().manual_seed(hvd.rank() + sum(shape))
    return torch.randint(0, 4, shape, generator=generator).to(dtype)


def check(function, *tensors, **tolerances):
    """`function` gives the same on the GPU as on the CPU, and its results stay on the GPU."""
    results = function(*map(gpu.to_gpu, tensors))
    wanted = function(*[tensor.clone() for tensor in tensors])
    if isinstance(results, torch.Tensor):
        results, wanted = [results], [wanted]
    for result, expected in zip(results, wanted, strict=True):
        assert result.is_cuda
        torch.testing.assert_close(result.cpu(), expected, **tolerances)


def case_reductions_of_each_type():
    for dtype in TYPES:
        for op in (hvd.Sum, hvd.Product, *[hvd.Min, hvd.Max] * (dtype not in COMPLEX)):
            check(lambda t, op=op: hvd.allreduce(t, op=op), own(dtype, 1031))
        for rows in (2 * hvd.size(), hvd.size() + 1):
            check(lambda t: hvd.reducescatter(t, op=hvd.Sum), own(dtype, rows, 3))


def case_scaling_of_each_type():
    for dtype in [*FLOATS, *INTEGERS, *COMPLEX]:
        check(lambda t: hvd.allreduce(t, op=hvd.Sum, prescale_factor=2.0), own(dtype, 70_001))
    for dtype in [*FLOATS, *COMPLEX]:
        check(lambda t: hvd.allreduce(t, postscale_factor=0.3), own(dtype, 70_001))


def case_every_16_bit_float_is_scaled_with_correct_rounding():
    for dtype in (torch.float16, torch.bfloat16):
        every = torch.arange(-(1 << 15), 1 << 15, dtype=torch.int16).view(dtype)
        every = every[~every.isnan()]
        result = hvd.allreduce(gpu.to_gpu(every), op=hvd.Max, postscale_factor=1.5)
        assert torch.equal(result.cpu(), (every.float() * 1.5).to(dtype))


def case_moves_of_each_type():
    splits = [(hvd.rank() + peer) % 3 for peer in range(hvd.size())]
    for dtype in TYPES:
        check(lambda t: hvd.broadcast(t, hvd.size() - 1), own(dtype, 5, 3))
        check(hvd.allgather, own(dtype, hvd.rank(), 3))
        check(lambda t: hvd.alltoall(t, splits)[0], own(dtype, sum(splits), 3))


def case_groups_are_fused():
    tensors = [own(TYPES[index % 9], index + 1, 3) for index in range(200)]
    check(lambda *group: hvd.grouped_allreduce(group, op=hvd.Sum), *tensors)
    check(lambda *group: hvd.grouped_allgather(group), *tensors)
    check(lambda *group: hvd.grouped_reducescatter(group, op=hvd.Sum), *tensors)


def case_large_tensor():
    check(hvd.allreduce, own(torch.float32, (2 << 20) + 3))


def case_in_place_on_views():
    def on_views(tensor):
        hvd.allreduce_(tensor[1:3], op=hvd.Sum)
        hvd.allreduce_(tensor[:, ::2], op=hvd.Sum)
        return hvd.broadcast_(tensor.t(), 0)

    check(on_views, own(torch.float32, 5, 7))


def case_process_sets():
    if hvd.size() == 1:
        return check(hvd.allreduce, own(torch.float32, 3))
    rest = hvd.add_process_set(list(range(1, hvd.size())))
    if rest.included():
        check(lambda t: hvd.allreduce(t, process_set=rest), own(torch.float32, 9))
    hvd.remove_process_set(rest)


def case_results_follow_the_stream_that_made_the_input():
    for collective in (hvd.allreduce_async, hvd.allgather_async):
        tensor, ones = gpu.to_gpu(torch.zeros(1000)), gpu.to_gpu(torch.ones(1000))
        assert ones.cpu().all()
        with gpu.use_stream(gpu.Stream()):
            gpu.copy_late(tensor, ones)
            handle = collective(tensor)
        result = hvd.synchronize(handle).cpu()
        torch.testing.assert_close(result, torch.ones_like(result))


def case_results_in_inference_mode():
    with torch.inference_mode():
        for collective in (hvd.allgather, hvd.alltoall, hvd.reducescatter):
            check(lambda t, c=collective: c(t).add_(1), own(torch.float32, 2 * hvd.size(), 3))


def case_gradients_flow_through_collectives():
    def gradient(tensor):
        tensor.requires_grad_()
        hvd.allgather(hvd.allreduce(tensor * tensor, op=hvd.Sum)).sum().backward()
        return tensor.grad

    check(gradient, own(torch.float32, 4, 3))


def case_training_ends_at_the_weights_of_the_cpu():
    def train(weights, inputs):
        weights.requires_grad_()
        hvd.broadcast_parameters([("weights", weights)], root_rank=0)
        optimizer = hvd.DistributedOptimizer(
            torch.optim.SGD([weights], lr=0.01), named_parameters=[("weights", weights)]
        )
        for _ in range(5):
            optimizer.zero_grad()
            (inputs @ weights - 1).square().mean().backward()
            optimizer.step()
        assert weights.grad.is_cuda == weights.is_cuda
        return weights.detach()

    check(train, own(torch.float64, 6, 2), own(torch.float64, 8, 6))


def optimizer_of(parameters, **options):
    named = [(f"p{index}", each.requires_grad_()) for index, each in enumerate(parameters)]
    return hvd.DistributedOptimizer(torch.optim.SGD(parameters, lr=0.01), named, **options)


def case_buckets_with_any_layout_on_each_rank():
    def train(*parameters, layouts, compression):
        layout = layouts[hvd.rank() % len(layouts)]
        parameters = [each.clone(memory_format=layout) for each in parameters]
        optimizer = optimizer_of(parameters, compression=compression, drift_check=False)
        for step in range(3):
            optimizer.zero_grad()
            skips_one = step == 2 and hvd.rank() == 0 and hvd.size() > 1
            used = parameters[: 2 if skips_one else 3]
            sum((each * each.detach().round()).sum() for each in used).backward()
            optimizer.step()
        return [each.grad for each in parameters]

    usual, last = torch.contiguous_format, torch.channels_last
    for layouts in ([last], [usual, last]):
        tensors = [own(torch.float32, 2, 3, 3, width) for width in (3, 4, 5)]
        run = functools.partial(train, layouts=layouts)
        check(functools.partial(run, compression=hvd.Compression.none), *tensors)
        # Rank 0's last gradients travel apart from the others' bucket, and each is rounded to half.
        check(functools.partial(run, compression=hvd.Compression.fp16), *tensors, rtol=1e-3, atol=0)


class LateOnes(torch.autograd.Function):
    """Its gradient is all ones, but only once the stream of its forward pass has caught up."""

    @staticmethod
    def forward(ctx, tensor, ones):
        ctx.stream, ctx.ones = gpu.current_stream(), ones
        return tensor.sum()

    @staticmethod
    def backward(ctx, _):
        gpu.set_stream(ctx.stream)  # Autograd does so itself on a real GPU.
        grad = torch.zeros_like(ctx.ones)
        gpu.copy_late(grad, ctx.ones)
        return grad, None


def case_gradients_of_one_operation_may_come_from_several_streams():
    if hvd.size() == 1:
        return  # Nothing is sent.
    ones, usual, side = gpu.to_gpu(torch.ones(1000)), gpu.current_stream(), gpu.Stream()
    for groups in (1, None):
        first, second = (gpu.to_gpu(torch.zeros(1000)) for _ in range(2))
        optimizer = optimizer_of([first, second], groups=groups)
        second.register_hook(lambda _: gpu.set_stream(usual))
        for _ in range(2):
            optimizer.zero_grad()
            loss = second.sum()
            side.wait_stream(usual)
            with gpu.use_stream(side):
                late = LateOnes.apply(first, ones)
            usual.wait_stream(side)
            (loss + late).backward()
            assert (first.grad.cpu() == 1).all()
            optimizer.step()


def case_a_mismatch_of_devices_leaves_the_job_usable():
    tensor = torch.ones(3)
    try:
        hvd.allreduce(gpu.to_gpu(tensor) if hvd.rank() == 0 else tensor)
    except hvd.HorovodInternalError as error:
        assert "GPU" in str(error)
    else:
        assert hvd.size() == 1
    check(hvd.allreduce, tensor)
