"""Whose memory hvdrun.torch uses on a GPU, and for how long. It runs on the doubles only."""

import os
from unittest import mock

import hvdrun.torch as hvd
import pytest
import torch

from tests.gpu import double, posing
from tests.gpu.posing import allocator
from tests.support.cluster_host import wait_until

MEGABYTE = 1 << 20
ROW_MOVERS = (hvd.allgather, hvd.alltoall, hvd.reducescatter)


def ones(megabytes):
    return posing.to_gpu(torch.ones(megabytes, MEGABYTE // 4))


def mallocs_of_the_runtime():
    return double.count("cudaMalloc") - allocator.mallocs


def raises_out_of_memory():
    return pytest.raises(torch.OutOfMemoryError, match="CUDA out of memory")


def take_all_memory():
    allocator.empty_cache()
    like, taken, size = ones(1), [], int(os.environ["DOUBLE_GPU_MEMORY_MB"])
    while size:
        try:
            taken.append(like.new_empty(size, MEGABYTE // 4))
        except torch.OutOfMemoryError:
            size //= 2
    return [like, *taken]


def case_results_come_from_pytorchs_allocator():
    hvd.grouped_allreduce([ones(1), ones(1)])  # The runtime takes its buffer for fusion.
    tensor, before = ones(32), mallocs_of_the_runtime()
    for collective in ROW_MOVERS:
        result = collective(tensor)
        assert allocator.owns(result)
        assert (result == 1).all()
    assert mallocs_of_the_runtime() == before


def case_results_fit_while_pytorch_has_cached_all_memory():
    tensor = ones(64)
    hvd.allgather(ones(1))
    take_all_memory()
    assert (hvd.allgather(tensor) == 1).all()


def case_lack_of_memory_is_pytorchs_error_on_that_rank():
    """PyTorch has reached a limit of its own, as with set_per_process_memory_fraction."""
    tensor = ones(2)
    for collective in (hvd.allgather, lambda t: hvd.synchronize(hvd.alltoall_async(t))[0]):
        if hvd.rank() == 0:
            allocator.empty_cache()
            with mock.patch.object(allocator, "_malloc", return_value=None), raises_out_of_memory():
                collective(tensor)
        else:
            assert (collective(tensor) == 1).all()
    assert (hvd.allgather(tensor) == 1).all()


def case_a_full_gpu_gives_pytorchs_error_and_the_job_goes_on():
    tensor = ones(64)
    if hvd.rank() == 0:
        taken = take_all_memory()
        with raises_out_of_memory():
            hvd.allgather(tensor)
        del taken
        allocator.empty_cache()
    else:
        assert (hvd.allgather(tensor) == 1).all()
    assert (hvd.allgather(ones(1)) == 1).all()


def case_an_asynchronous_result_takes_no_block_that_later_work_still_uses():
    tensor = posing.to_gpu(torch.ones(1000))
    freed = tensor.new_empty(1000 * hvd.size())
    if hvd.rank() == 0:
        handle = hvd.allgather_async(tensor)
        # The block is freed after the submission, and overwritten much later.
        posing.current_stream().sleep(300)
        del freed
    hvd.barrier()
    if hvd.rank() > 0:
        handle = hvd.allgather_async(tensor)
    assert (hvd.synchronize(handle) == 1).all()


def case_an_asynchronous_allgather_does_not_wait_for_later_work():
    tensor = posing.to_gpu(torch.ones(1000))
    if hvd.rank() == 0:
        handle = hvd.allgather_async(tensor)
        posing.current_stream().hold()
    hvd.barrier()
    if hvd.rank() > 0:
        handle = hvd.allgather_async(tensor)
    try:
        wait_until(lambda: hvd.poll(handle), "the allgather", timeout=20)
    finally:
        double.runtime.double_release_streams()
    assert (hvd.synchronize(handle) == 1).all()


def case_an_asynchronous_result_outlasts_its_use():
    """The next operation would write to the same block at once."""
    ones, twos = (posing.to_gpu(torch.full((1000,), value)) for value in (1.0, 2.0))
    result = hvd.synchronize(hvd.allgather_async(ones))
    copy = torch.zeros_like(result)
    posing.copy_late(copy, result)
    del result
    hvd.synchronize(hvd.allgather_async(twos))
    assert (copy == 1).all()


def case_a_result_outlasts_its_use_in_another_stream():
    side = posing.Stream()
    for start in (hvd.allreduce_async, hvd.allgather_async, hvd.reducescatter_async):
        handle = start(posing.to_gpu(torch.ones(1000)))
        with posing.use_stream(side):
            result = hvd.synchronize(handle)
            copy = torch.zeros_like(result)
            posing.copy_late(copy, result)
            del result, handle
            assert (copy == 1).all()


def case_tensors_outlast_an_operation_whose_handle_was_dropped():
    for start in (hvd.allreduce_async, hvd.allgather_async):
        tensor = posing.to_gpu(torch.ones(1000))
        if hvd.rank() == 0:
            start(tensor)
            del tensor
            posing.current_stream().synchronize()
        hvd.barrier()
        if hvd.rank() > 0:
            assert (hvd.synchronize(start(tensor)) == 1).all()


def case_refused_reducescatters_say_why():
    with pytest.raises(ValueError, match="a scalar has no first dimension"):
        hvd.reducescatter(posing.to_gpu(torch.tensor(1.0)))
