"""A rank that meets the fault named by its argument, and prints what it is told."""

import os
import signal
import sys
import time

import hvdrun.numpy as hvd
import numpy as np
from hvdrun.common.operation import ALLGATHER, ALLREDUCE, RECV, SEND

from tests.gpu.double import Started, Stream, count, inject, run, runtime, usual_stream
from tests.support.cluster_host import wait_until

ONES = np.ones(9, np.float32)


def allreduce():
    assert (run(ALLREDUCE, [ONES], reduction=hvd.Sum)[0] == hvd.size()).all()


def stuck_on_rank_1():
    """Every rank launches, but the kernel of rank 1 never starts, which blocks the others'."""
    allreduce()
    if hvd.rank() == 1:
        usual_stream().hold()
    started = Started(ALLREDUCE, [ONES])
    started.request.wait()
    hvd.barrier()
    return started


def wait_for_abort():
    wait_until(lambda: count("ncclCommAbort") > 0, "the abort")
    runtime.double_release_streams()


def expect_abort(started):
    if hvd.rank() == 0:
        try:
            print("used", started.results())
        except hvd.HorovodInternalError as error:
            print("result:", error)
    else:
        wait_for_abort()
    while True:
        hvd.barrier()
        time.sleep(0.02)


def peer_dies():
    started = stuck_on_rank_1()
    if hvd.rank() == 1:
        os._exit(9)
    expect_abort(started)


def peer_hangs():
    expect_abort(stuck_on_rank_1())


def network_fails():
    started = stuck_on_rank_1()
    if hvd.rank() == 0:
        inject("ncclCommGetAsyncError", 6, 1000)
    expect_abort(started)


def driver_is_jammed():
    """As when another thread is in cudaFree, which waits for the stuck kernel."""
    started = stuck_on_rank_1()
    if hvd.rank() == 0:
        runtime.double_jam_driver()
    expect_abort(started)


def abort_spoils_a_peers_kernel():
    """Rank 1 meets a fault while rank 0, which would tell the others, is stopped. Rank 2 must hear
    of it before the aborted kernel of rank 1 sends it rubbish."""
    coordinator = hvd.allgather(np.array([os.getpid()]))[0]
    allreduce()
    if hvd.rank() == 0:
        usual_stream().hold()
    started = Started(ALLREDUCE, [ONES])
    started.request.wait()
    hvd.barrier()
    if hvd.rank() == 0:
        os.kill(coordinator, signal.SIGSTOP)
        wait_for_abort()
        hvd.barrier()
    if hvd.rank() == 1:
        inject("ncclCommGetAsyncError", 6, 1_000_000)
        time.sleep(5)  # This is longer than a rank waits for a cause, and then gives notice.
        os.kill(coordinator, signal.SIGCONT)
    print("used", started.results())


def gpu_never_comes_back():
    allreduce()
    usual_stream().hold()
    print("used", run(ALLREDUCE, [ONES]))


def peer_stalls_in_connecting():
    if hvd.rank() == 1:
        inject("ncclConnectStalls", 1)
    allreduce()


def runs_ahead_of_a_dying_peer():
    """With asynchronous completion the host has the result before the GPU does."""
    started = stuck_on_rank_1()
    (result,) = started.enqueue_read(usual_stream())
    print("ran ahead", flush=True)
    hvd.barrier()
    if hvd.rank() == 1:
        os._exit(9)
    usual_stream().synchronize()
    print("used", result)


def memory_is_full_at_first():
    if hvd.rank() == 1:
        inject("cudaMalloc", 2, 2)
    allreduce()
    assert count("ncclAllReduce") == 0
    allreduce()
    assert count("ncclAllReduce") == 1


def sends_beside_a_rank_without_a_gpu():
    for _ in range(100):
        if hvd.rank() == 0:
            Started(SEND, [ONES], peer=1).request.wait()
        elif hvd.rank() == 1:
            assert (run(RECV, [ONES], peer=0)[0] == 1).all()
    hvd.barrier()
    assert count("ncclCommInitRankConfig") == 0


def call_fails(call, error):
    if hvd.rank() == 1:
        inject(call, int(error), 1000)
    run(ALLGATHER, [ONES, ONES])
    hvd.barrier()
    allreduce()
    hvd.barrier()


def recovers():
    try:
        call_fails("ncclAllReduce", 1)
    except hvd.HorovodInternalError:
        inject("ncclAllReduce", 0, 0)
    else:
        raise AssertionError("the fault went unnoticed")
    hvd.shutdown()
    hvd.init()
    allreduce()


def memory_is_short_once():
    run(ALLGATHER, [ONES])
    # Earlier results return to the pool in the background, so it may have nothing to free yet.
    for doublings in range(8):
        inject("cudaMalloc", 2)
        run(ALLGATHER, [np.ones(100_000 << doublings, np.float32)])
        if hvd.allreduce(runtime.double_call_count(b"cudaFree"), op=hvd.Min) > 0:
            return
    raise AssertionError("the pool freed nothing")


def joins_before_using_a_gpu():
    if hvd.rank() > 0:
        assert (run(ALLREDUCE, [ONES], reduction=hvd.Sum, name="early")[0] == 1).all()
    hvd.join()
    allreduce()
    assert runtime.double_call_count(b"ncclAllReduce") == 1


def exits_with_work_in_flight():
    allreduce()
    if hvd.rank() == 1:
        usual_stream().sleep(300)
    started = Started(ALLREDUCE, [ONES], reduction=hvd.Sum)
    started.request.wait()
    hvd.shutdown()
    assert (started.results()[0] == 2).all()
    assert count("ncclCommAbort") == 1


def names_a_missing_device():
    stream = Stream()
    stream.device = 99
    run(ALLREDUCE, [ONES], stream=stream)


if __name__ == "__main__":
    try:
        hvd.init()
        globals()[sys.argv[1]](*sys.argv[2:])
        print("finished")
    except Exception as error:
        print(f"{type(error).__name__}: {error}")
    finally:
        runtime.double_release_streams()
