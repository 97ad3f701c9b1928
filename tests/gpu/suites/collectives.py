"""Every operation on GPU tensors, whichever route they take."""

import functools
import os

import hvdrun.numpy as hvd
import numpy as np
from hvdrun.common.operation import (
    ALLGATHER,
    ALLREDUCE,
    ALLTOALL,
    BROADCAST,
    RECV,
    REDUCESCATTER,
    SEND,
)
from numpy.testing import assert_allclose, assert_array_equal

from tests.python.suites.adasum import merged

if "DOUBLE_RUNTIME" in os.environ:
    from tests.gpu.double import TYPES, Started, Stream, own_device, run
else:
    from tests.gpu.hardware_arrays import TYPES, Started, Stream, own_device, run

ALL_TYPES = [np.dtype(name) for name in TYPES if name != "bfloat16"]
REAL_TYPES = [dtype for dtype in ALL_TYPES if dtype.kind != "c"]
NUMBER_TYPES = [dtype for dtype in ALL_TYPES if dtype.kind != "b"]
FOLDS = {hvd.Sum: np.add, hvd.Product: np.multiply, hvd.Min: np.minimum, hvd.Max: np.maximum}
LARGE = (25 << 20) // 8 + 3


def values(rank, dtype, shape):
    """Integers fill their whole range, so sums wrap. Floats are small whole numbers: exact."""
    random = np.random.default_rng([rank, *shape])
    dtype = np.dtype(dtype)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        return np.array(random.integers(limits.min, limits.max, shape, dtype, endpoint=True))
    numbers = random.integers(-3, 4, shape)
    if dtype.kind == "c":
        numbers = numbers + 1j * random.integers(-3, 4, shape)
    return np.array(numbers > 0 if dtype.kind == "b" else numbers).astype(dtype)


def everyones(dtype, shape):
    return [values(rank, dtype, shape) for rank in range(hvd.size())]


def own_share(array):
    return np.array_split(array, hvd.size())[hvd.rank()]


def check_reductions(kind, specs, reductions=FOLDS, **options):
    for reduction in reductions:
        ordered = reduction in (hvd.Min, hvd.Max)
        chosen = [spec for spec in specs if not (ordered and np.dtype(spec[0]).kind == "c")]
        if not chosen:
            continue
        inputs = [values(hvd.rank(), *spec) for spec in chosen]
        results = run(kind, inputs, reduction=reduction, **options)
        for spec, given, result in zip(chosen, inputs, results, strict=True):
            with np.errstate(over="ignore"):
                expected = functools.reduce(FOLDS[reduction], everyones(*spec))
            expected = own_share(expected) if kind == REDUCESCATTER else expected
            assert_array_equal(result, expected, f"{spec} {reduction}", strict=True)
            if not options.get("in_place"):
                assert_array_equal(given, values(hvd.rank(), *spec))


def case_allreduce_of_each_type():
    for dtype in ALL_TYPES:
        check_reductions(ALLREDUCE, [(dtype, (5, 7))])


def case_allreduce_of_a_mixed_group():
    specs = [(dtype, shape) for dtype in REAL_TYPES for shape in [(), (0, 2), (3,), (9001,)]]
    check_reductions(ALLREDUCE, specs)
    check_reductions(ALLREDUCE, [*specs, ("complex64", (3,))], [hvd.Sum], in_place=True)


def case_allreduce_of_more_tensors_than_one_launch_takes():
    check_reductions(ALLREDUCE, [("float32", (size,)) for size in range(1, 300)], [hvd.Sum])


def case_large_tensors_beside_small_ones():
    specs = [("float64", (3,)), ("float64", (LARGE,)), ("float64", (5,))]
    check_reductions(ALLREDUCE, specs, [hvd.Sum])
    check_reductions(REDUCESCATTER, specs, [hvd.Sum])
    inputs = [values(hvd.rank(), *spec) for spec in specs]
    for spec, result in zip(specs, run(BROADCAST, inputs, peer=0), strict=True):
        assert_array_equal(result, values(0, *spec))
    for spec, result in zip(specs, run(ALLGATHER, inputs), strict=True):
        assert_array_equal(result, np.concatenate(everyones(*spec)))


def case_pieces_of_uneven_tensors_that_overflow_the_fusion_buffer():
    # Among three ranks, the packs of both operations end in the middle of a tensor.
    check_reductions(REDUCESCATTER, [("int16", (7, 1 << 20)), ("int16", (5, 2 << 20))], [hvd.Sum])
    lengths = [
        [(2 << 20) + 1 if rank == big else rank for rank in range(hvd.size())] for big in (0, 1)
    ]
    inputs = [values(hvd.rank(), "int64", (each[hvd.rank()],)) for each in lengths]
    for each, result in zip(lengths, run(ALLGATHER, inputs), strict=True):
        parts = [values(rank, "int64", (length,)) for rank, length in enumerate(each)]
        assert_array_equal(result, np.concatenate(parts))


def case_tensors_at_odd_addresses():
    for dtype in ("uint8", "int16", "float32"):
        whole = values(hvd.rank(), dtype, (300,))
        expected = functools.reduce(np.maximum, everyones(dtype, (300,)))
        untouched = np.r_[0:1, 100:103, 299:300]
        expected[untouched] = whole[untouched]
        run(ALLREDUCE, [whole[1:100], whole[103:299]], reduction=hvd.Max, in_place=True)
        assert_array_equal(whole, expected)


def case_average_and_scale_factors():
    size = hvd.size()
    for kind in (ALLREDUCE, REDUCESCATTER):
        for types in [NUMBER_TYPES, *[[dtype] for dtype in NUMBER_TYPES]]:
            inputs = [np.full((2 * size, 3), 4 * hvd.rank() + 4, dtype) for dtype in types]
            for result in run(kind, inputs, prescale=0.5, postscale=4.0):
                assert_allclose(result, 4 * (size + 1), rtol=1e-3)


def case_scale_factors_may_differ_within_a_batch():
    ones = np.ones(5, np.float32)
    started = [
        Started(ALLREDUCE, [ones], reduction=hvd.Sum, prescale=2.0**i, postscale=float(i))
        for i in range(1, 9)
    ]
    for i, operation in enumerate(started, 1):
        assert_array_equal(operation.results()[0], ones * hvd.size() * 2**i * i)


def case_every_half_is_scaled_with_correct_rounding():
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    halves = halves[~np.isnan(halves)]
    for factor in (0.375, 1.5, 2.0**-10):
        with np.errstate(over="ignore"):
            expected = (halves.astype(np.float32) * factor).astype(np.float16)
        assert_array_equal(
            run(ALLREDUCE, [halves], reduction=hvd.Max, postscale=factor)[0], expected
        )
    assert np.isnan(run(ALLREDUCE, [np.full(3, np.nan, np.float16)])[0]).all()


def case_adasum():
    inputs = everyones("float32", (50,))
    (result,) = run(ALLREDUCE, [inputs[hvd.rank()]], reduction=hvd.Adasum)
    assert_allclose(result, merged(inputs), atol=1e-5)


def case_reducescatter():
    size = hvd.size()
    for dtype in ALL_TYPES:
        check_reductions(REDUCESCATTER, [(dtype, (2 * size, 3))], [hvd.Sum])
    shapes = [(1, 5), (size + 1, 3), (0, 2), (4 * size,), (3, 0)]
    check_reductions(REDUCESCATTER, [(dtype, shape) for dtype in REAL_TYPES for shape in shapes])
    check_reductions(REDUCESCATTER, [("float32", (size + 1, 3))], [hvd.Sum])


def case_broadcast():
    specs = [(dtype, shape) for dtype in ALL_TYPES for shape in [(), (0,), (7, 3)]]
    for root in range(hvd.size()):
        for chosen in (specs, specs[-1:]):
            for in_place in (False, True):
                inputs = [values(hvd.rank(), *spec) for spec in chosen]
                results = run(BROADCAST, inputs, peer=root, in_place=in_place)
                for spec, result in zip(chosen, results, strict=True):
                    assert_array_equal(result, values(root, *spec), strict=True)


def case_allgather():
    for rows_of in (lambda rank: 2, lambda rank: rank, lambda rank: 5 - rank, lambda rank: 0):
        for types in (ALL_TYPES, ["int16"]):
            inputs = [values(hvd.rank(), dtype, (rows_of(hvd.rank()), 3)) for dtype in types]
            for dtype, result in zip(types, run(ALLGATHER, inputs), strict=True):
                parts = [values(rank, dtype, (rows_of(rank), 3)) for rank in range(hvd.size())]
                assert_array_equal(result, np.concatenate(parts), strict=True)


def case_alltoall():
    ranks = range(hvd.size())

    def piece(source, target, dtype):
        return values(source * 10 + target, dtype, ((source + 2 * target) % 3, 2))

    for dtype in ALL_TYPES:
        pieces = [piece(hvd.rank(), target, dtype) for target in ranks]
        started = Started(ALLTOALL, [np.concatenate(pieces)], numbers=tuple(map(len, pieces)))
        expected = [piece(source, hvd.rank(), dtype) for source in ranks]
        assert_array_equal(started.results()[0], np.concatenate(expected), strict=True)
        assert started.request.splits() == list(map(len, expected))


def case_send_and_receive():
    for step in (1, 0):
        source = (hvd.rank() - step) % hvd.size()
        own = values(hvd.rank(), "int16", (40,))
        sent = Started(SEND, [own], peer=(hvd.rank() + step) % hvd.size())
        assert_array_equal(run(RECV, [own], peer=source)[0], values(source, "int16", (40,)))
        sent.request.wait()


def case_exchanges_beside_plain_sends():
    """Rank 0 sends only after it has received, so the exchanges cannot all start at once."""
    size, own = hvd.size(), np.full(9, hvd.rank(), np.int32)
    dest, source = (hvd.rank() + 1) % size, (hvd.rank() - 1) % size
    if hvd.rank() == 0 and size > 1:
        (received,) = run(RECV, [own], peer=source)
        Started(SEND, [own], peer=dest).request.wait()
    else:
        sent = Started(SEND, [own], peer=dest, exchange=True)
        (received,) = run(RECV, [own], peer=source, exchange=True)
        sent.request.wait()
    assert_array_equal(received, source)


def case_a_joined_rank_adds_zeros():
    if hvd.rank() > 0:
        for sizes in ([4], [4, 6]):
            inputs = [np.full(size, 3, np.float32) for size in sizes]
            for result in run(ALLREDUCE, inputs, reduction=hvd.Sum, name=f"joined {sizes}"):
                assert_array_equal(result, 3 * (hvd.size() - 1))
    hvd.join()


def case_a_joined_rank_changes_no_min_max_or_product():
    for types in [REAL_TYPES, *[[dtype] for dtype in REAL_TYPES]] if hvd.rank() > 0 else []:
        for reduction in (hvd.Min, hvd.Max, hvd.Product):
            inputs = [values(hvd.rank(), dtype, (301,)) for dtype in types]
            results = run(ALLREDUCE, inputs, reduction=reduction)
            for dtype, result in zip(types, results, strict=True):
                expected = functools.reduce(FOLDS[reduction], everyones(dtype, (301,))[1:])
                assert_array_equal(result, expected, f"{dtype} {reduction}", strict=True)
    hvd.join()


def case_a_joined_rank_adds_no_rows():
    for joined in range(hvd.size()):
        active = [rank for rank in range(hvd.size()) if rank != joined]
        for lengths in ([3], [0], [2, 0, 5], [LARGE, 1]) if hvd.rank() != joined else ():
            started = Started(ALLGATHER, [values(hvd.rank(), "int64", (n,)) for n in lengths])
            for length, result in zip(lengths, started.results(), strict=True):
                parts = [values(rank, "int64", (length,)) for rank in active]
                assert_array_equal(result, np.concatenate(parts), strict=True)
            splits = [lengths[0] * (rank != joined) for rank in range(hvd.size())]
            assert started.request.splits() == splits
        hvd.join()


def case_a_rank_may_use_a_second_gpu():
    run(ALLREDUCE, [np.ones(1, np.float32)], name="first")
    stream = Stream(own_device() + 4) if hvd.rank() % 2 == 0 else None
    own = values(hvd.rank(), "int32", (6, 2))
    (total,) = run(ALLREDUCE, [own], reduction=hvd.Sum, stream=stream, name="second")
    assert_array_equal(total, functools.reduce(np.add, everyones("int32", (6, 2))))
    (gathered,) = run(ALLGATHER, [own], stream=stream, name="second")
    assert_array_equal(gathered, np.concatenate(everyones("int32", (6, 2))))


def case_overlapping_process_sets_in_any_order():
    size = hvd.size()
    rings = [[rank, (rank + 1) % size] for rank in range(size)] if size > 2 else []
    sets = [hvd.add_process_set(ranks) for ranks in rings]
    own = np.full(9, hvd.rank() + 1, np.int64)
    for step in range(6):
        mine = [each for each in [*sets, hvd.global_process_set] if each.included()]
        order = np.random.default_rng([step, hvd.rank()]).permutation(len(mine))
        options = {"reduction": hvd.Sum, "name": f"overlap {step}"}
        started = {
            i: Started(ALLREDUCE, [own], process_set_id=mine[i].process_set_id, **options)
            for i in order
        }
        for i, operation in started.items():
            members = mine[i].ranks or range(size)
            assert_array_equal(operation.results()[0], sum(rank + 1 for rank in members))
    for each in sets:
        hvd.remove_process_set(each)


def case_gpu_tensors_work_after_a_restart():
    hvd.shutdown()
    hvd.init()
    check_reductions(ALLREDUCE, [("int32", (3,))], [hvd.Sum])
