"""Process sets run side by side, and tensors of any size pass through one bounded buffer.

It needs three ranks, and DOUBLE_GPU_MEMORY_MB set to little more than that buffer."""

import hvdrun.numpy as hvd
import numpy as np
from hvdrun.common.operation import ALLREDUCE, BROADCAST
from numpy.testing import assert_array_equal

from tests.gpu.double import Started, Stream, count, run, runtime
from tests.support.cluster_host import wait_until


def ramp(dtype, length, rank=0):
    """No power of two divides its period, so a piece in the wrong place shows."""
    return np.resize(np.arange(61, dtype=dtype) + rank, length)


def case_a_set_does_not_wait_for_another():
    pair = hvd.add_process_set([0, 1])
    tensors = [np.ones(9, np.int32)] * 2
    slow = Stream()
    slow.hold()
    gradients = Started(ALLREDUCE, tensors, stream=slow, reduction=hvd.Sum)
    gradients.request.wait()
    try:
        if pair.included():
            quick = Started(ALLREDUCE, tensors, process_set_id=pair.process_set_id)
            wait_until(quick.request.poll, "the second set's allreduce")
            assert not gradients.request.poll()
    finally:
        hvd.barrier()
        runtime.double_release_streams()
    assert_array_equal(gradients.results(), 3)
    hvd.remove_process_set(pair)


def case_more_sets_than_the_buffer_has_halves():
    sets = [hvd.add_process_set(ranks) for ranks in ([0, 1], [0, 2])] + [hvd.global_process_set]
    started = []
    for step in range(9):
        chosen = sets[step % 3]
        if chosen.included():
            stream = Stream()
            stream.sleep(7 * ((step + hvd.rank()) % 4))
            tensors = [np.full(99, step, np.int32)] * 2
            options = {"stream": stream, "process_set_id": chosen.process_set_id}
            started.append((step, Started(ALLREDUCE, tensors, **options)))
            started[-1][1].request.wait()
    for step, operation in started:
        assert_array_equal(operation.results(), step)
    for each in sets[:2]:
        hvd.remove_process_set(each)


def case_a_tensor_that_is_widened_beyond_the_buffer():
    length = (17 << 20) + 5  # It travels as 64-bit integers.
    small = np.full(3, hvd.rank(), np.int8)
    results = run(ALLREDUCE, [small, ramp(np.int8, length, hvd.rank()), small])
    assert_array_equal(results[1], ramp(np.int8, length, 1))
    assert_array_equal([results[0], results[2]], 1)


def case_a_broadcast_of_more_than_the_buffer_holds():
    tensors = [ramp(np.int64, (3 << 20) + i, hvd.rank()) for i in range(3)]
    for result in run(BROADCAST, tensors, peer=1, in_place=True):
        assert_array_equal(result, ramp(np.int64, len(result), 1))


def case_a_joined_rank_needs_no_memory_for_a_large_tensor():
    if hvd.rank() > 0:
        own = ramp(np.int64, (8 << 20) + 3)
        assert_array_equal(run(ALLREDUCE, [own], reduction=hvd.Sum)[0], 2 * own)
    hvd.join()


def case_the_buffer_was_the_only_allocation():
    assert (count("cudaMalloc"), runtime.double_memory_in_use()) == (1, 128 << 20)
