"""Collectives beside ranks that have called join."""

import ml_dtypes
import numpy as np
import pytest
from hvdrun.common.process_sets import find_or_add

from tests.python.suites.frameworks import (
    ALL_TYPES,
    each_framework,
    reduced,
    reductions_for,
    sample,
    samples,
)


def each_turn(hvd):
    """Each rank joins early in turn, and then all but the last do. Yields the ranks that go on,
    on those ranks."""
    ranks = range(hvd.size())
    for active in [*([r for r in ranks if r != joined] for joined in ranks), [ranks[-1]]]:
        if hvd.rank() in active:
            yield active
        hvd.join()


def extremes(dtype):
    """The lowest and the highest value, in an array."""
    if dtype.kind in "iu":
        return np.array([np.iinfo(dtype).min, np.iinfo(dtype).max], dtype)
    if dtype.kind in "bc":
        return np.array([0, 1], dtype)
    return np.array([-np.inf, np.inf, ml_dtypes.finfo(dtype).max], dtype)


@each_framework
def case_sums_and_averages_count_a_joined_rank_as_zero(fw, hvd):
    rank, size = hvd.rank(), hvd.size()
    for step in range(rank):
        active = size - 1 - step
        one = fw.tensor(np.ones(3, "float32"))
        fw.check(hvd.allreduce(one, op=hvd.Sum), np.full(3, active, "float32"))
        np.testing.assert_allclose(fw.array(hvd.allreduce(one)), active / size, rtol=1e-6)
    assert hvd.join() == size - 1
    # Automatic names must line up again, although the ranks used different numbers of them.
    fw.check(hvd.allreduce(fw.tensor(1), op=hvd.Sum), size)
    for _ in range(5):
        assert len(set(hvd.allgather_object(hvd.join(-1)))) == 1


@each_framework
def case_a_joined_rank_changes_no_reduction(fw, hvd):
    for active in each_turn(hvd):
        for dtype in ALL_TYPES:
            for op in reductions_for(dtype):
                for count in (40, 5000):
                    inputs = samples((count,), dtype)
                    result = hvd.allreduce(fw.tensor(inputs[hvd.rank()]), op=op)
                    fw.check(result, reduced([inputs[rank] for rank in active], op))


@each_framework
def case_a_joined_rank_hides_no_extreme_value(fw, hvd):
    ordered = [extremes(dtype) for dtype in ALL_TYPES if dtype.kind != "c"]
    for _ in each_turn(hvd):
        for op in (hvd.Min, hvd.Max):
            results = hvd.grouped_allreduce([fw.tensor(each) for each in ordered], op=op)
            for result, each in zip(results, ordered, strict=True):
                fw.check(result, each)
        for count in (1, 5000):
            result = hvd.allreduce(fw.tensor(np.full(count, 3.0)), op=hvd.Min, prescale_factor=-2)
            fw.check(result, np.full(count, -6.0))


@each_framework
def case_a_joined_rank_does_not_change_adasum(fw, hvd):
    # Adasum averages equal vectors, and adds orthogonal ones.
    equal, axes = np.arange(1.0, 9.0), np.eye(hvd.size())
    for active in each_turn(hvd):
        fw.check(hvd.allreduce(fw.tensor(equal), op=hvd.Adasum), equal)
        fw.check(hvd.allreduce(fw.tensor(axes[hvd.rank()]), op=hvd.Adasum), axes[active].sum(0))


@each_framework
def case_a_joined_rank_adds_no_rows(fw, hvd):
    def rows(rank, length, dtype):
        return sample(rank, (length * (rank + 1), 3), dtype)

    specs = [(0, "int8"), (2, "int16"), (30_000, "float32"), (1, "float64")]
    for active in each_turn(hvd):
        tensors = [fw.tensor(rows(hvd.rank(), *spec)) for spec in specs]
        for results in (map(hvd.allgather, tensors), hvd.grouped_allgather(tensors)):
            for result, spec in zip(results, specs, strict=True):
                fw.check(result, np.concatenate([rows(rank, *spec) for rank in active]))
        for length in (1, 10_000):
            expected = [[r] * length if r in active else None for r in range(hvd.size())]
            assert hvd.allgather_object([hvd.rank()] * length) == expected


@each_framework
def case_a_joined_rank_adds_no_rows_in_a_process_set(fw, hvd):
    if hvd.size() < 3:
        return
    members = find_or_add(hvd.ProcessSet(range(1, hvd.size())))
    for active in each_turn(hvd):
        for length in (1, 5000) if members.included() else ():
            result = hvd.allgather(fw.tensor([hvd.rank()] * length), process_set=members)
            fw.check(result, np.repeat([rank for rank in active if rank > 0], length))


@each_framework
def case_what_needs_every_rank_fails_beside_a_joined_one(fw, hvd):
    if hvd.rank() != 0:
        rows = fw.tensor(np.ones(hvd.size()))
        for call in (hvd.alltoall, hvd.reducescatter, lambda t: hvd.broadcast(t, 1)):
            with pytest.raises(hvd.HorovodInternalError, match="join"):
                call(rows)
    hvd.join()
