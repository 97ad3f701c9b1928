"""Ranks, back ends, handles, and leaving and rejoining the job."""

import copy
import json
import os
import pickle
import time
import weakref
from pathlib import Path

import hvdrun.numpy
import numpy as np
import pytest

from tests.python.suites.frameworks import each_framework


@each_framework
def case_ranks_follow_the_hosts(fw, hvd):
    slots = json.loads(os.environ["SUITE_SLOTS"])
    places = [(host, slot) for host, count in enumerate(slots) for slot in range(count)]
    host, slot = places[hvd.rank()]
    assert hvd.allgather_object(hvd.rank()) == list(range(sum(slots))) and hvd.size() == sum(slots)
    assert (hvd.local_rank(), hvd.local_size()) == (slot, slots[host])
    assert hvd.cross_rank() == sum(count > slot for count in slots[:host])
    assert hvd.cross_size() == sum(count > slot for count in slots)
    assert hvd.is_homogeneous() is (len(set(slots)) == 1)


@each_framework
def case_back_end_is_the_one_asked_for(fw, hvd):
    with_mpi = os.environ["SUITE_BACKEND"] == "mpi"
    assert hvd.mpi_enabled() is with_mpi and hvd.gloo_enabled() is not with_mpi
    assert hvd.gloo_built() is True and hvd.ddl_built() is False and hvd.ccl_built() is False
    assert type(hvd.nccl_built()) is int
    assert [hvd.Average, hvd.Sum, hvd.Adasum, hvd.Min, hvd.Max, hvd.Product] == list(range(6))
    if with_mpi:
        assert isinstance(hvd.mpi_threads_supported(), bool)
    else:
        with pytest.raises(ValueError):
            hvd.mpi_threads_supported()


@each_framework
def case_shutdown_then_init(fw, hvd):
    rank, size = hvd.rank(), hvd.size()
    for _ in range(3):
        hvd.barrier()
        hvd.shutdown()
        assert hvd.is_initialized() is False
        for question in (hvd.rank, hvd.size, hvd.local_rank, hvd.local_size, hvd.cross_rank):
            with pytest.raises(ValueError, match="init"):
                question()
        with pytest.raises(hvd.HorovodInternalError):
            hvd.allreduce(fw.tensor(1.0))
        hvd.init()
        hvd.init()
        assert hvd.is_initialized() is True and hvd.rank() == rank
        fw.check(hvd.allreduce(fw.tensor(1), op=hvd.Sum), size)


@each_framework
def case_shutdown_fails_what_is_pending(fw, hvd):
    if hvd.size() == 1:
        return
    handle = hvd.allreduce_async(fw.tensor(1.0), name=f"only on rank {hvd.rank()}")
    hvd.barrier()
    if hvd.rank() == 0:
        hvd.shutdown()
    with pytest.raises(hvd.HorovodInternalError):
        hvd.synchronize(handle)
    hvd.shutdown()
    hvd.init()


@each_framework
def case_handle_is_used_up_by_synchronize(fw, hvd):
    rank, size = hvd.rank(), hvd.size()
    if rank == 0:
        handle = hvd.allreduce_async(fw.tensor(1), name="late", op=hvd.Sum)
        assert size == 1 or hvd.poll(handle) is False
    hvd.barrier()
    if rank != 0:
        handle = hvd.allreduce_async(fw.tensor(1), name="late", op=hvd.Sum)
    assert isinstance(handle, int)
    while not hvd.poll(handle):
        os.sched_yield()
    fw.check(hvd.synchronize(handle), size)
    assert hvd.synchronize(handle) is None
    with pytest.raises(ValueError):
        hvd.poll(handle)


@each_framework
def case_a_handle_serves_as_a_number_while_it_is_kept(fw, hvd):
    handles = [hvd.allreduce_async(fw.tensor(1), op=hvd.Sum) for _ in range(4)]
    assert len(set(handles)) == 4
    forms = [int, np.int64, copy.deepcopy, lambda handle: pickle.loads(pickle.dumps(handle))]
    for form, handle in zip(forms, handles, strict=True):
        fw.check(hvd.synchronize(form(handle)), hvd.size())
        assert hvd.synchronize(handle) is None
    assert hvd.synchronize(-1) is None and hvd.synchronize(max(handles) + 1) is None
    number = int(hvd.allreduce_async(fw.tensor(1)))
    with pytest.raises(ValueError, match="keep the object"):
        hvd.synchronize(number)
    hvd.barrier()


def tensor_and_its_memory(fw, value):
    """A tensor, and a weak reference to the array that holds its memory."""
    array = np.full(10_000, value, np.float32)
    return (fw.torch.from_numpy(array) if hasattr(fw, "torch") else array), weakref.ref(array)


@each_framework
def case_dropping_the_handle_of_a_finished_operation_frees_its_tensor(fw, hvd):
    for start in (hvd.allreduce_async, hvd.allreduce_async_, hvd.allgather_async):
        tensor, memory = tensor_and_its_memory(fw, 1)
        handle = start(tensor)
        while not hvd.poll(handle):
            os.sched_yield()
        del tensor, handle
        assert memory() is None


@each_framework
def case_a_dropped_operation_runs_and_then_frees_its_tensor(fw, hvd):
    rank, size = hvd.rank(), hvd.size()
    tensor, memory = tensor_and_its_memory(fw, 1)
    if rank == 0:
        hvd.allreduce_async(tensor, name="dropped", op=hvd.Sum)
        del tensor
        assert size == 1 or memory() is not None
    hvd.barrier()
    if rank == 0:
        deadline = time.monotonic() + 60
        while memory() is not None:  # No call of hvdrun's is needed to free it.
            assert time.monotonic() < deadline
            time.sleep(0.01)
    else:
        fw.check(hvd.allreduce(tensor, name="dropped", op=hvd.Sum), np.full(10_000, size, "f4"))


@each_framework
def case_barrier_waits_for_everyone(fw, hvd):
    folder = Path(os.environ["SUITE_FOLDER"])
    (folder / f"{hvd.__name__}.barrier.{hvd.rank()}").touch()
    assert hvd.barrier() is None
    assert len(list(folder.glob(f"{hvd.__name__}.barrier.*"))) == hvd.size()


@each_framework
def case_objects(fw, hvd):
    rank, size = hvd.rank(), hvd.size()
    offset = 10 * rank
    assert hvd.broadcast_object((lambda x: x + offset) if rank == 0 else None)(1) == 1
    assert hvd.broadcast_object({"from": rank}, size - 1, "named") == {"from": size - 1}
    assert hvd.allgather_object("x" * rank * 1000) == ["x" * r * 1000 for r in range(size)]


def case_result_outlives_the_job():
    hvd = hvdrun.numpy
    gathered = hvd.allgather(np.full(3, hvd.rank()))
    expected = np.repeat(np.arange(hvd.size()), 3)
    hvd.shutdown()
    hvd.init()
    hvd.allgather(np.full(3, -1))
    gathered += 1
    assert np.array_equal(gathered, expected + 1)
