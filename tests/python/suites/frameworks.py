"""Lets one case run on each eager framework, and has NumPy's answers to compare with."""

import functools
import os

import hvdrun.numpy
import ml_dtypes
import numpy as np

INTEGERS = ["uint8", "int8", "uint16", "int16", "int32", "int64", "uint32", "uint64"]
FLOATS = ["float16", ml_dtypes.bfloat16, "float32", "float64"]
COMPLEX = ["complex64", "complex128"]
ALL_TYPES = [np.dtype(name) for name in [*INTEGERS, *FLOATS, *COMPLEX, "bool"]]


class Numpy:
    hvd = hvdrun.numpy

    def tensor(self, array):
        return np.array(array)

    def array(self, tensor):
        assert isinstance(tensor, np.ndarray)
        return tensor

    def check(self, tensor, expected):
        actual, expected = self.array(tensor), np.asarray(expected)
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        assert np.array_equal(actual, expected), f"{actual!r}\nis not\n{expected!r}"


class Torch(Numpy):
    def __init__(self):
        import horovod.torch
        import torch

        self.torch, self.hvd = torch, horovod.torch

    def tensor(self, array):
        array = np.array(array)
        if array.dtype == ml_dtypes.bfloat16:
            return self.torch.from_numpy(array.view(np.int16)).view(self.torch.bfloat16)
        return self.torch.from_numpy(array)

    def array(self, tensor):
        if tensor.dtype == self.torch.bfloat16:
            return tensor.detach().view(self.torch.int16).numpy(force=True).view(ml_dtypes.bfloat16)
        return tensor.numpy(force=True)


FRAMEWORKS = [Numpy(), *([Torch()] if os.environ.get("SUITE_TORCH") else [])]


def each_framework(case):
    """Calls `case(framework, hvd)` for NumPy, and for PyTorch if SUITE_TORCH is set."""

    def run():
        for framework in FRAMEWORKS:
            case(framework, framework.hvd)

    return run


def sample(rank, shape, dtype, seed=0):
    """Small whole numbers, so that every type holds their sums and products exactly."""
    generator = np.random.default_rng([seed, rank])
    dtype = np.dtype(dtype)
    values = generator.integers(
        0 if dtype.kind in "ub" else -2, 2 if dtype.kind == "b" else 4, shape
    )
    if dtype.kind == "c":
        values = values + 1j * generator.integers(-2, 3, shape)
    return np.array(values).astype(dtype)


def samples(shape, dtype, seed=0):
    return [sample(rank, shape, dtype, seed) for rank in range(hvdrun.numpy.size())]


def reductions_for(dtype):
    hvd = hvdrun.numpy
    return [hvd.Sum, hvd.Product, *([] if np.dtype(dtype).kind == "c" else [hvd.Min, hvd.Max])]


def reduced(arrays, op):
    hvd = hvdrun.numpy
    combine = {hvd.Sum: np.add, hvd.Product: np.multiply, hvd.Min: np.minimum, hvd.Max: np.maximum}
    return np.asarray(functools.reduce(combine[op], arrays))
