"""Static and dynamic process sets."""

import itertools
from unittest import mock

import hvdrun.numpy
import numpy as np
import pytest
from hvdrun import _core
from hvdrun.common import basics, process_set_index, process_sets

from tests.python.suites.frameworks import each_framework


def restart(**options):
    hvdrun.numpy.barrier()
    hvdrun.numpy.shutdown()
    basics._asked_for_dynamic_sets = False
    hvdrun.numpy.init(**options)


@each_framework
def case_global_and_unregistered_sets(fw, hvd):
    restart()
    everyone, loose = hvd.global_process_set, hvd.ProcessSet([2, 0])
    assert (everyone.process_set_id, everyone.ranks) == (0, list(range(hvd.size())))
    assert (everyone.size(), everyone.rank(), everyone.included()) == (hvd.size(), hvd.rank(), True)
    assert loose.ranks == [0, 2]
    assert [loose.process_set_id, loose.mpi_comm, loose.size(), loose.rank()] == [None] * 4
    assert hvd.remove_process_set(everyone) is False and hvd.remove_process_set(loose) is False
    with pytest.raises(ValueError, match="dynamic"):
        hvd.add_process_set([0])
    with pytest.raises(ValueError):
        hvd.ProcessSet(["a"])
    with pytest.raises(ValueError):
        hvd.init(process_sets="sometimes")


@each_framework
def case_collectives_on_static_sets(fw, hvd):
    rank, size = hvd.rank(), hvd.size()
    if size == 1:
        return
    sets = [hvd.ProcessSet(range(first, size, 2)) for first in (0, 1)]
    restart(process_sets=sets)
    assert [each.process_set_id for each in sets] == [1, 2]
    own, other = sets[rank % 2], sets[1 - rank % 2]
    assert (own.included(), other.included(), own.rank()) == (True, False, rank // 2)
    members, tensor, on = np.array(own.ranks), fw.tensor([rank]), {"process_set": own}
    spread = fw.tensor([rank] * own.size())

    fw.check(hvd.allreduce(tensor, op=hvd.Sum, **on), [members.sum()])
    fw.check(hvd.allreduce(fw.tensor([float(rank)]), **on), [members.mean()])
    fw.check(hvd.allgather(tensor, **on), members)
    fw.check(hvd.broadcast(tensor, own.ranks[-1], **on), members[-1:])
    fw.check(hvd.alltoall(spread, **on), members)
    fw.check(hvd.reducescatter(spread, op=hvd.Sum, **on), [members.sum()])
    assert hvd.broadcast_object(rank, own.ranks[-1], **on) == own.ranks[-1]
    hvd.barrier(own)
    for refused in (
        other.rank,
        lambda: hvd.allreduce(tensor, process_set=other),
        lambda: hvd.broadcast(tensor, other.ranks[0], **on),
    ):
        with pytest.raises(ValueError):
            refused()
    with pytest.raises(NotImplementedError):
        hvd.allreduce(fw.tensor([1.0]), op=hvd.Adasum, **on)


@each_framework
def case_adding_and_removing(fw, hvd):
    size = hvd.size()
    restart(process_sets="dynamic")
    for refused in (range(size), [size], [0, 0]):
        with pytest.raises(ValueError):
            hvd.add_process_set(refused)
    if size == 1:
        return
    first, rest = hvd.add_process_set([0]), hvd.add_process_set(hvd.ProcessSet(range(1, size)))
    with pytest.raises(ValueError):
        hvd.add_process_set([0])
    assert basics._get_process_set_ids_and_ranks() == {0: [*range(size)], 1: [0], 2: rest.ranks}
    assert hvd.remove_process_set(first) is True and first.process_set_id is None
    with pytest.raises(ValueError):
        hvd.allreduce(fw.tensor(1), process_set=first)
    assert hvd.add_process_set(first).process_set_id == 1
    own = rest if hvd.rank() else first
    fw.check(hvd.allreduce(fw.tensor(1), op=hvd.Sum, process_set=own), own.size())


@each_framework
def case_disjoint_sets_do_not_wait_for_each_other(fw, hvd):
    rank, size = hvd.rank(), hvd.size()
    if size < 3:
        return
    restart(process_sets="dynamic")
    pair, rest = hvd.add_process_set([0, 1]), hvd.add_process_set(range(2, size))
    if rank == 0:
        stuck = hvd.allreduce_async(fw.tensor(1), name="same", op=hvd.Sum, process_set=pair)
    hvd.barrier()
    for _ in range(10 * rest.included()):
        fw.check(hvd.allreduce(fw.tensor(1), name="same", op=hvd.Sum, process_set=rest), size - 2)
    hvd.barrier()
    if rank == 1:
        stuck = hvd.allreduce_async(fw.tensor(1), name="same", op=hvd.Sum, process_set=pair)
    if pair.included():
        fw.check(hvd.synchronize(stuck), 2)


def case_the_cost_of_a_set_does_not_grow_with_the_number_of_sets():
    hvd = hvdrun.numpy
    restart(process_sets="dynamic")
    subsets = [
        ranks
        for count in range(1, hvd.size())
        for ranks in itertools.combinations(range(hvd.size()), count)
    ]
    assert process_sets.ranks_of(0) == tuple(range(hvd.size()))
    with (
        mock.patch.object(process_set_index, "_core", wraps=_core) as runtime,
        mock.patch.object(process_sets, "_core", runtime),
    ):
        added = [hvd.add_process_set(ranks) for ranks in subsets]
        assert [process_sets.with_ranks(list(ranks)) for ranks in subsets] == added
        assert all(hvd.remove_process_set(each) for each in added)
    assert [name for name, *_ in runtime.mock_calls] == ["run"] * 2 * len(subsets)
