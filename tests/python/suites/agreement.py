"""Matching by name, threads, and what ranks read when they disagree."""

import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.python.suites.frameworks import each_framework


@each_framework
def case_any_order(fw, hvd):
    order = np.random.default_rng(hvd.rank()).permutation(200).tolist()
    handles = {
        i: hvd.allreduce_async(fw.tensor([i] * i + [1]), name=f"t{i}", op=hvd.Sum) for i in order
    }
    for i in sorted(order):
        fw.check(hvd.synchronize(handles[i]), np.array([i] * i + [1]) * hvd.size())


@each_framework
def case_blocking_calls_from_several_threads(fw, hvd):
    def work(thread):
        for step in range(20):
            total = hvd.allreduce(fw.tensor([thread, step]), name=f"thread{thread}", op=hvd.Sum)
            fw.check(total, np.array([thread, step]) * hvd.size())
            gathered = hvd.allgather(fw.tensor([hvd.rank()]), name=f"thread{thread}")
            fw.check(gathered, np.arange(hvd.size()))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, np.roll(range(4), hvd.rank()).tolist()))


@each_framework
def case_disagreement_names_the_tensor_and_who_sent_what(fw, hvd):
    last = hvd.size() - 1
    if last == 0:
        return
    odd = hvd.rank() == last
    ones = fw.tensor(np.ones((hvd.size(), 3), "float32"))
    shaped = fw.tensor(np.ones((hvd.size(), 5 if odd else 3), "float32"))
    typed = fw.tensor(np.ones((hvd.size(), 3), "int64" if odd else "float32"))
    disagreements = [
        (hvd.allreduce_async, shaped, {}, [r"3\]", r"5\]"]),
        (hvd.allreduce_async, typed, {}, ["float32", "int64"]),
        (hvd.allreduce_async, ones, {"op": hvd.Max if odd else hvd.Sum}, ["max", "sum"]),
        (hvd.allreduce_async, ones, {"prescale_factor": 0.25 if odd else 0.5}, ["0.25", "0.5"]),
        (hvd.allgather_async, shaped, {}, [r"3\]", r"5\]"]),
        (hvd.alltoall_async, typed, {}, ["float32", "int64"]),
        (hvd.reducescatter_async, shaped, {}, [r"3\]", r"5\]"]),
        (hvd.broadcast_async, shaped, {"root_rank": 0}, [r"3\]", r"5\]"]),
        (hvd.broadcast_async, ones, {"root_rank": last if odd else 0}, ["root"]),
    ]
    for start, tensor, options, facts in disagreements:
        handle = start(tensor, name="layer.weight", **options)
        with pytest.raises(hvd.HorovodInternalError) as raised:
            hvd.synchronize(handle)
        for fact in ["layer.weight", f"rank {last}", r"ranks? 0", *facts]:
            assert re.search(fact, str(raised.value), re.IGNORECASE), (fact, str(raised.value))
        fw.check(hvd.allreduce(fw.tensor(1), name="layer.weight", op=hvd.Sum), hvd.size())


@each_framework
def case_scalar_allgather_fails_on_every_rank(fw, hvd):
    handle = hvd.allgather_async(fw.tensor(1.0))
    with pytest.raises(hvd.HorovodInternalError):
        hvd.synchronize(handle)


@each_framework
def case_bad_arguments_are_refused_at_once(fw, hvd):
    one = fw.tensor([1.0])
    for root in (-1, hvd.size(), 2**40):
        with pytest.raises(ValueError):
            hvd.broadcast_async(one, root)
    for options in ({"op": 17}, {"name": "a\0b"}, {"process_set": hvd.ProcessSet([0])}):
        with pytest.raises(ValueError):
            hvd.allreduce_async(one, **options)
    with pytest.raises(TypeError, match="name"):
        hvd.allreduce(one, name=3)
    with pytest.raises((TypeError, ValueError)):
        hvd.allreduce(["text"])
    fw.check(hvd.allreduce(one, op=hvd.Sum), [float(hvd.size())])


@each_framework
def case_name_in_flight_is_refused(fw, hvd):
    if hvd.size() == 1:
        return
    if hvd.rank() == 0:
        handle = hvd.allreduce_async(fw.tensor(1.0), name="twice")
        with pytest.raises(ValueError, match="twice"):
            hvd.allreduce_async(fw.tensor(1.0), name="twice")
    hvd.barrier()
    if hvd.rank() != 0:
        handle = hvd.allreduce_async(fw.tensor(1.0), name="twice")
    hvd.synchronize(handle)
