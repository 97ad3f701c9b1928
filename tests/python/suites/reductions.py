"""Allreduce and reducescatter."""

import hvdrun.numpy
import ml_dtypes
import numpy as np
import pytest

from tests.python.suites.frameworks import (
    ALL_TYPES,
    each_framework,
    reduced,
    reductions_for,
    samples,
)


@each_framework
def case_every_type_and_reduction(fw, hvd):
    for dtype in ALL_TYPES:
        inputs = samples((5, 7), dtype)
        for op in reductions_for(dtype):
            tensor = fw.tensor(inputs[hvd.rank()])
            fw.check(hvd.allreduce(tensor, op=op), reduced(inputs, op))
            fw.check(tensor, inputs[hvd.rank()])


@each_framework
def case_shapes_from_empty_to_megabytes(fw, hvd):
    for shape in [(), (0,), (3, 0, 2), (1,), (17, 17, 17), (700_001,)]:
        inputs = samples(shape, "float32")
        fw.check(hvd.allreduce(fw.tensor(inputs[hvd.rank()]), op=hvd.Sum), reduced(inputs, hvd.Sum))


@each_framework
def case_average_is_the_default(fw, hvd):
    inputs = samples((9,), "float64")
    result = fw.array(hvd.allreduce(fw.tensor(inputs[hvd.rank()])))
    np.testing.assert_allclose(result, np.mean(inputs, 0), rtol=1e-15)


@each_framework
def case_deprecated_average_argument(fw, hvd):
    one = fw.tensor(1.0)
    with pytest.deprecated_call():
        fw.check(hvd.allreduce(one, False), float(hvd.size()))
    with pytest.deprecated_call():
        fw.check(hvd.allreduce(one, average=True), 1.0)
    with pytest.raises(ValueError):
        hvd.allreduce(one, average=True, op=hvd.Average)


@each_framework
def case_integers_wrap_and_truncate(fw, hvd):
    rank, size = hvd.rank(), hvd.size()
    fw.check(hvd.allreduce(fw.tensor(np.uint8(200))), np.uint8(200))
    fw.check(hvd.allreduce(fw.tensor(np.uint8(200)), op=hvd.Sum), np.uint8(200 * size % 256))
    fw.check(hvd.allreduce(fw.tensor(-1 - rank)), int(-(size + 1) / 2))
    fw.check(hvd.allreduce(fw.tensor(3), op=hvd.Sum, prescale_factor=0.5), size)
    fw.check(hvd.allreduce(fw.tensor(2**60 + 1), op=hvd.Sum), size * (2**60 + 1))


@each_framework
def case_scale_factors(fw, hvd):
    for dtype in ["float16", "float32", "float64", "complex64"]:
        inputs = samples((33,), dtype)
        tensor = fw.tensor(inputs[hvd.rank()])
        result = hvd.allreduce(tensor, op=hvd.Sum, prescale_factor=0.5, postscale_factor=-4)
        fw.check(result, reduced(inputs, hvd.Sum) * -2)
    inputs = samples((33,), "float32")
    result = hvd.allreduce(fw.tensor(inputs[hvd.rank()]), op=hvd.Max, prescale_factor=-1)
    fw.check(result, -reduced(inputs, hvd.Min))


@each_framework
def case_in_place_and_asynchronous_forms(fw, hvd):
    inputs = samples((4, 3), "int32")
    own, total = inputs[hvd.rank()], reduced(inputs, hvd.Sum)
    first, second, third = (fw.tensor(own) for _ in range(3))
    assert hvd.allreduce_(first, op=hvd.Sum) is first
    assert hvd.synchronize(hvd.allreduce_async_(second, op=hvd.Sum)) is second
    for result in (first, second, hvd.synchronize(hvd.allreduce_async(third, op=hvd.Sum))):
        fw.check(result, total)
    fw.check(third, own)


@each_framework
def case_non_contiguous(fw, hvd):
    inputs = samples((6, 4), "float32")
    own, total = inputs[hvd.rank()], reduced(inputs, hvd.Sum)
    fw.check(hvd.allreduce(fw.tensor(own).T, op=hvd.Sum), total.T)
    whole = fw.tensor(own)
    hvd.allreduce_(whole[:, ::2], op=hvd.Sum)
    fw.check(whole, np.where([True, False, True, False], total, own))
    hvd.synchronize(hvd.allreduce_async_(whole[:, 1::2], op=hvd.Sum))
    fw.check(whole, total)


@each_framework
def case_groups_of_mixed_types(fw, hvd):
    inputs = [samples((i, 2), dtype) for i, dtype in enumerate(ALL_TYPES)]
    forms = [
        (hvd.grouped_allreduce, False),
        (hvd.grouped_allreduce_, True),
        (lambda *a, **k: hvd.synchronize(hvd.grouped_allreduce_async(*a, **k)), False),
        (lambda *a, **k: hvd.synchronize(hvd.grouped_allreduce_async_(*a, **k)), True),
    ]
    for form, in_place in forms:
        tensors = [fw.tensor(each[hvd.rank()]) for each in inputs]
        for tensor, result, each in zip(tensors, form(tensors, op=hvd.Sum), inputs, strict=True):
            fw.check(result, reduced(each, hvd.Sum))
            assert (result is tensor) is in_place


@each_framework
def case_fp16_compression(fw, hvd):
    fp16 = hvd.Compression.fp16
    fine = fw.tensor([1 + 2.0**-20])
    fw.check(hvd.allreduce(fine, compression=fp16, op=hvd.Sum), [float(hvd.size())])
    (whole,) = hvd.grouped_allreduce([fw.tensor([4097])], compression=fp16, op=hvd.Sum)
    fw.check(whole, [4097 * hvd.size()])
    small, context = fp16.compress(fine)
    fw.check(small, np.ones(1, "float16"))
    fw.check(fp16.decompress(small, context), [1.0])


def case_bf16_compression_of_arrays():
    hvd = hvdrun.numpy
    bf16 = hvd.Compression.bf16
    # The second value is beyond float16, and the first loses its last digit.
    fine = np.array([1 + 2.0**-10, 2.0**100], "float32")
    assert bf16.compress(fine)[0].dtype == ml_dtypes.bfloat16
    expected = np.array([1, 2.0**100], "float32")
    np.testing.assert_array_equal(hvd.allreduce(fine, compression=bf16), expected, strict=True)
    for whole in (np.array([4097]), fine[:1].astype("float16")):
        result = hvd.allreduce(whole, compression=bf16, op=hvd.Max)
        np.testing.assert_array_equal(result, whole, strict=True)


@each_framework
def case_bf16_compression_leaves_float16_alone(fw, hvd):
    fine = np.array([1 + 2.0**-10], "float16")
    fw.check(hvd.allreduce(fw.tensor(fine), compression=hvd.Compression.bf16, op=hvd.Max), fine)


@each_framework
def case_results_are_bit_identical(fw, hvd):
    for count in (3, 1000, 300_000):
        noise = np.random.default_rng(hvd.rank()).lognormal(0, 8, count).astype("float32")
        result = fw.array(hvd.allreduce(fw.tensor(noise)))
        assert len(set(hvd.allgather_object(result.tobytes()))) == 1


@each_framework
def case_reducescatter_gives_odd_rows_to_the_first_ranks(fw, hvd):
    for dtype in ALL_TYPES:
        for rows in (0, 1, 7):
            inputs = samples((rows, 3), dtype)
            expected = np.array_split(reduced(inputs, hvd.Sum), hvd.size())[hvd.rank()]
            fw.check(hvd.reducescatter(fw.tensor(inputs[hvd.rank()]), op=hvd.Sum), expected)


@each_framework
def case_reducescatter_forms(fw, hvd):
    rank, size = hvd.rank(), hvd.size()
    inputs = samples((size * 2 + 1, 5), "float64")
    tensor, mean = fw.tensor(inputs[rank]), np.array_split(np.mean(inputs, 0), size)[rank]
    scales = {"prescale_factor": 2, "postscale_factor": 3}
    for result in [
        hvd.reducescatter(tensor, **scales),
        hvd.synchronize(hvd.reducescatter_async(tensor, **scales)),
        *hvd.grouped_reducescatter([tensor, tensor], **scales),
        *hvd.synchronize(hvd.grouped_reducescatter_async([tensor, tensor], **scales)),
    ]:
        np.testing.assert_allclose(fw.array(result), 6 * mean)
    with pytest.raises(RuntimeError):
        hvd.reducescatter(tensor, op=hvd.Adasum)
    with pytest.raises(ValueError):
        hvd.reducescatter(fw.tensor(1.0))


@each_framework
def case_a_group_of_small_and_large_tensors_beside_a_joined_rank(fw, hvd):
    for counts in [(5, 70_000, 0, 100_001, 300), (9, 2_500_001, 600_000, 2_000_000)]:
        inputs = [samples((count,), "float32") for count in counts]
        tensors = [fw.tensor(each[hvd.rank()]) for each in inputs]
        for result, each in zip(hvd.grouped_allreduce(tensors, op=hvd.Sum), inputs, strict=True):
            fw.check(result, reduced(each, hvd.Sum))
        if hvd.rank() > 0:
            results = hvd.grouped_allreduce(tensors, op=hvd.Sum, prescale_factor=2)
            for result, each in zip(results, inputs, strict=True):
                fw.check(result, 2 * reduced(each[1:], hvd.Sum))
        hvd.join()
