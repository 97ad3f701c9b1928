"""What holds only where NCCL or RCCL carries the tensors."""

import functools

import hvdrun.numpy as hvd
import numpy as np
from hvdrun.common.operation import ALLREDUCE, RECV, REDUCESCATTER, SEND
from numpy.testing import assert_array_equal

from tests.gpu.double import Started, count, run, runtime, usual_stream
from tests.support.cluster_host import wait_until


def calls_during(action, *names):
    before = [count(name) for name in names]
    action()
    return [count(name) - earlier for name, earlier in zip(names, before, strict=True)]


def case_operations_are_enqueued_while_the_gpu_is_busy_but_are_not_ready():
    usual_stream().hold()
    started = [Started(ALLREDUCE, [np.ones(9, np.int32)], reduction=hvd.Sum) for _ in range(5)]
    for operation in started:
        operation.request.wait()
    assert not any(operation.request.poll() for operation in started)
    hvd.barrier()
    runtime.double_release_streams()
    for operation in started:
        assert_array_equal(operation.results()[0], hvd.size())
        assert operation.request.poll()


def case_200_tensors_make_one_collective():
    tensors = [np.ones(100, np.float32) for _ in range(200)]
    names = "ncclAllReduce", "cudaLaunchKernel", "cudaHostAlloc"
    assert calls_during(lambda: run(ALLREDUCE, tensors), *names) == [1, 4, 0]


def case_operations_are_fused_while_the_gpu_lags():
    def step():
        usual_stream().hold()
        started = []
        for _ in range(100):
            started.append(Started(ALLREDUCE, [np.ones(9, np.float32)]))
            # The executor has time to enqueue each one, and this orders no batch.
            hvd.allreduce(np.ones(1))
        runtime.double_release_streams()
        for operation in started:
            assert_array_equal(operation.results()[0], 1)

    assert calls_during(step, "ncclAllReduce")[0] <= 3


def case_held_operations_go_on_without_a_waiter():
    usual_stream().sleep(50)
    started = [Started(ALLREDUCE, [np.ones(9, np.float32)]) for _ in range(20)]
    wait_until(lambda: all(each.request.poll() for each in started), "the operations")


def case_a_large_sum_is_not_copied():
    large = [np.ones(25 << 18, np.float32), np.ones(9, np.float32)]
    names = "ncclAllReduce", "cudaLaunchKernel", "cudaMalloc"
    run_sum = functools.partial(run, ALLREDUCE, large, reduction=hvd.Sum)
    assert calls_during(run_sum, *names) == [2, 0, 0]


def case_an_average_is_a_sum_for_the_library():
    for dtype in ("float32", "float64", "complex64"):
        for tensors in (1, 2):
            run(ALLREDUCE, [np.ones(9, dtype)] * tensors)
            run(REDUCESCATTER, [np.ones(hvd.size(), dtype)] * tensors)
    assert count("ncclAvg") == 0


def case_the_librarys_threads_are_scheduled_like_the_programs():
    run(ALLREDUCE, [np.ones(1, np.float32)])
    assert count("ncclCommInitRankConfig") > 0
    assert (count("ncclOtherPolicy"), count("ncclOtherCores")) == (0, 0)


def shift(name):
    own, size = np.full(9, hvd.rank(), np.int32), hvd.size()
    sent = Started(SEND, [own], peer=(hvd.rank() + 1) % size, name=name, exchange=True)
    source = (hvd.rank() - 1) % size
    assert_array_equal(run(RECV, [own], peer=source, name=name, exchange=True)[0], source)
    sent.request.wait()


def case_a_ring_shift_is_one_group_on_the_sets_communicator():
    hvd.shutdown()
    hvd.init()
    names = "ncclCommInitRankConfig", "ncclKernel", "ncclSend", "ncclRecv"
    # The ranks must come within milliseconds of each other, which a busy machine may not allow.
    shifts = []
    while not hvd.allreduce(int([0, 1, 1, 1] in shifts), op=hvd.Min):
        assert len(shifts) < 200, shifts
        shifts.append(calls_during(lambda: shift("ring"), *names))
    assert sum(connects for connects, *_ in shifts) == 1


def open_communicators():
    return count("ncclCommInitRankConfig") - count("ncclCommAbort")


def case_a_communicator_is_freed_with_its_set_and_at_shutdown():
    run(ALLREDUCE, [np.ones(1, np.float32)])
    before = open_communicators()
    for _ in range(2 if hvd.size() > 2 else 0):
        pair = hvd.add_process_set([0, 1])
        if pair.included():
            usual_stream().sleep(100 * hvd.rank())
            options = {"process_set_id": pair.process_set_id, "reduction": hvd.Sum}
            started = Started(ALLREDUCE, [np.ones(9, np.int32)], **options)
            started.request.wait()
            assert open_communicators() == before + 1
        hvd.remove_process_set(pair)
        assert open_communicators() == before
        if hvd.rank() < 2:
            assert_array_equal(started.results()[0], 2)
    hvd.shutdown()
    assert open_communicators() == 0
    hvd.init()
