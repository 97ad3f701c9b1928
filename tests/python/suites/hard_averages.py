"""Seeded inputs whose sum overflows although their average fits, and the checks of the results.

Inputs have a row for each rank. Their columns repeat, so that a long tensor is cheap to check.
"""

import math
import os
from fractions import Fraction

import ml_dtypes
import numpy as np

SEED = int(os.environ.get("SUITE_SEED", "0"))
# Their product is at most 1, so that the result still fits.
SCALES = [(1, 1), (4, 0.25), (0.5, 2), (-3, -0.125), (1, 0.75), (2.0**70, 2.0**-70)]


def hard_inputs(dtype, ranks):
    dtype, random = np.dtype(dtype), np.random.default_rng(SEED)
    if dtype.kind in "iu":
        return _integers(dtype, ranks, random)
    if dtype.kind != "c":
        return _floats(dtype, ranks, random)
    parts = _floats(np.finfo(dtype).dtype, ranks, random)
    return np.stack([parts, parts[:, ::-1]], -1).view(dtype)[..., 0]


def _integers(dtype, ranks, random):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    ranges = [(low, low), (high, high), (low, low + 9), (high - 9, high), (low, high)]
    ranges.append((max(low, -9), 9))
    return np.hstack([random.integers(*ends, (ranks, 7), dtype, endpoint=True) for ends in ranges])


def _floats(dtype, ranks, random):
    largest, shape = float(ml_dtypes.finfo(dtype).max), (ranks, 7)
    columns = [
        np.full((ranks, 2), [largest, -largest]),
        random.uniform(0.5, 1, shape) * largest,
        random.uniform(0.5, 1, shape) * largest * random.choice([-1, 1], shape),
        random.uniform(0.5, 1.5, shape) / ranks * min(ranks / 1.5, 1) * largest,
        random.normal(size=shape),
        # The last rank's infinity or NaN comes after the others' sum has overflowed.
        np.vstack([np.full((ranks - 1, 3), largest), [np.inf, -np.inf, np.nan]]),
    ]
    return np.hstack(columns).astype(dtype)


def tiny_values(dtype):
    """Subnormal numbers and the smallest normal ones, whose sums over 8 ranks are exact."""
    limits = ml_dtypes.finfo(dtype)
    steps = np.arange(-31, 32) * float(limits.smallest_subnormal)
    return np.append(steps, float(limits.smallest_normal) * np.arange(1, 4)).astype(dtype)


def check_average(result, inputs, prescale=1, postscale=1, first=0):
    """`result` holds the average of the repeated columns, from column number `first` on."""
    assert result.dtype == inputs.dtype
    columns = (first + np.arange(len(result))) % inputs.shape[1]
    message = f"{inputs.dtype} with the scales {prescale} and {postscale}, seed {SEED}"
    if inputs.dtype.kind in "iu":
        pre, post = Fraction(prescale), Fraction(postscale)
        sums = [sum(math.trunc(value * pre) for value in column) for column in inputs.T.tolist()]
        exact = np.array([math.trunc(total * post / len(inputs)) for total in sums], inputs.dtype)
        np.testing.assert_array_equal(result, exact[columns], message)
    elif inputs.dtype.kind == "c":
        check_average(result.real, inputs.real, prescale, postscale, first)
        check_average(result.imag, inputs.imag, prescale, postscale, first)
    else:
        # Both sides are divided by 16, since float64 cannot hold the sums either.
        terms = inputs.astype("float64") / 16 * (prescale * postscale)
        expected, actual = terms.mean(0)[columns], result.astype("float64") / 16
        finite = np.isfinite(expected)
        np.testing.assert_array_equal(actual[~finite], expected[~finite], message)
        rounding = len(inputs) * float(ml_dtypes.finfo(inputs.dtype).eps) * abs(terms).mean(0)
        assert (abs(actual[finite] - expected[finite]) <= rounding[columns][finite]).all(), message
