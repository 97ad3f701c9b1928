"""An average whose result fits its type neither overflows nor underflows."""

import zlib

import numpy as np

from tests.python.suites.frameworks import COMPLEX, FLOATS, INTEGERS, each_framework
from tests.python.suites.hard_averages import SCALES, check_average, hard_inputs, tiny_values

NUMBERS = [*INTEGERS, *FLOATS, *COMPLEX]
# The first is sent inside the request, whatever its type.
COUNTS = (50, 9001)


def own_tensor(fw, hvd, inputs, count):
    return fw.tensor(np.resize(inputs[hvd.rank()], count))


def each_sample(hvd):
    for dtype in NUMBERS:
        inputs = hard_inputs(dtype, hvd.size())
        for scales in SCALES:
            yield inputs, scales


def factors(scales):
    return {"prescale_factor": scales[0], "postscale_factor": scales[1]}


@each_framework
def case_equal_values_average_to_themselves(fw, hvd):
    large = [np.float16(40000), np.uint8(200), np.int32(2**30), np.int8(-128)]
    for value in [*large, np.int64(2**63 - 1), np.int64(1 - 2**63), np.uint64(2**64 - 1)]:
        for count in (1, 100_000):
            fw.check(hvd.allreduce(fw.tensor(np.full(count, value))), np.full(count, value))


@each_framework
def case_tiny_values_survive_beside_huge_ones(fw, hvd):
    for dtype in FLOATS:
        tiny = tiny_values(dtype)
        values = np.append(tiny, hard_inputs(dtype, 1)[0, :2])
        for count in (len(values), 300 * len(values)):
            result = fw.array(hvd.allreduce(fw.tensor(np.resize(values, count))))
            rows = result.reshape(-1, len(values))
            assert (rows[:, : len(tiny)] == tiny).all(), dtype
            assert np.isfinite(rows).all(), dtype


@each_framework
def case_allreduce_in_place(fw, hvd):
    results = []
    for inputs, scales in each_sample(hvd):
        for count in COUNTS:
            tensor = own_tensor(fw, hvd, inputs, count)
            results.append(fw.array(hvd.allreduce_(tensor, **factors(scales))))
            check_average(results[-1], inputs, *scales)
    digests = hvd.allgather_object([zlib.crc32(result.tobytes()) for result in results])
    assert digests == digests[:1] * hvd.size()


@each_framework
def case_fused_operations_with_unlike_scales(fw, hvd):
    samples = list(each_sample(hvd))
    handles = [
        hvd.allreduce_async(own_tensor(fw, hvd, inputs, 4100), **factors(scales))
        for inputs, scales in samples
    ]
    for handle, (inputs, scales) in zip(handles, samples, strict=True):
        check_average(fw.array(hvd.synchronize(handle)), inputs, *scales)


@each_framework
def case_a_group_of_all_types_and_sizes(fw, hvd):
    specs = [(hard_inputs(dtype, hvd.size()), n) for dtype in NUMBERS for n in (0, 1, 50, 70_001)]
    results = hvd.grouped_allreduce([own_tensor(fw, hvd, *spec) for spec in specs])
    for result, (inputs, count) in zip(results, specs, strict=True):
        assert len(result) == count
        check_average(fw.array(result), inputs)


@each_framework
def case_reducescatter(fw, hvd):
    for inputs, scales in each_sample(hvd):
        for count in (1, 9001):
            result = hvd.reducescatter(own_tensor(fw, hvd, inputs, count), **factors(scales))
            share = np.array_split(range(count), hvd.size())[hvd.rank()]
            assert len(result) == len(share)
            check_average(fw.array(result), inputs, *scales, share[0] if len(share) else 0)


@each_framework
def case_tensors_longer_than_a_segment(fw, hvd):
    for dtype, count in [("int64", 2**20 + 5), ("float64", 2**21 + 5)]:
        inputs = hard_inputs(dtype, hvd.size())
        check_average(fw.array(hvd.allreduce_(own_tensor(fw, hvd, inputs, count))), inputs)


@each_framework
def case_a_joined_rank_counts_as_zero(fw, hvd):
    for dtype in NUMBERS if hvd.rank() > 0 else ():
        inputs = hard_inputs(dtype, hvd.size())
        inputs[0] = 0
        for count in COUNTS:
            check_average(fw.array(hvd.allreduce(own_tensor(fw, hvd, inputs, count))), inputs)
    hvd.join()
