"""Adasum at any number of ranks, against NumPy."""

import numpy as np

from tests.python.suites.frameworks import FLOATS, each_framework


def merged(vectors):
    """Merges neighbours, level by level. A vector without a partner waits for the next level."""

    def merge(a, b=None):
        return a if b is None else (1 - a @ b / (2 * a @ a)) * a + (1 - a @ b / (2 * b @ b)) * b

    while len(vectors) > 1:
        vectors = [merge(*vectors[i : i + 2]) for i in range(0, len(vectors), 2)]
    return vectors[0]


@each_framework
def case_agrees_with_numpy_and_is_bit_identical(fw, hvd):
    for dtype, tolerance in zip(FLOATS, (1e-2, 1e-1, 1e-6, 1e-12), strict=True):
        # The mean of 1 keeps the vectors far from orthogonal, where Adasum would be a plain sum.
        inputs = [
            np.random.default_rng(count).normal(1, 1, (hvd.size(), count)).astype(dtype)
            for count in (50, 100_001)
        ]
        tensors = [fw.tensor(each[hvd.rank()]) for each in inputs]
        for result, each in zip(hvd.grouped_allreduce(tensors, op=hvd.Adasum), inputs, strict=True):
            values = fw.array(result)
            expected = merged(each.astype("float64"))
            np.testing.assert_allclose(values.astype("float64"), expected, atol=tolerance)
            assert len(set(hvd.allgather_object(values.tobytes()))) == 1
