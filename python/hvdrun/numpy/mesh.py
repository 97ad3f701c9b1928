"""The mesh on NumPy arrays."""

import numpy as np

from hvdrun.common.arrays import Array
from hvdrun.mesh.adapter import Adapter, Reduction
from hvdrun.mesh.mesh import BaseMesh
from hvdrun.numpy import collectives


class _NumpyAdapter(Adapter):
    collectives = collectives

    def move_axis(self, tensor: Array, source: int, destination: int) -> Array:
        return np.moveaxis(tensor, source, destination)

    def concat(self, tensors: list[Array], axis: int) -> Array:
        return np.concatenate(tensors, axis)

    def reshape(self, tensor: Array, shape: list[int]) -> Array:
        return tensor.reshape(shape)

    def scale_gradient(self, tensor: Array, factor: int) -> Array:
        return tensor

    def differentiable(self, reduction: Reduction, tensor: Array) -> Array:
        return np.asarray(reduction.result(tensor))

    def matches(self, tensor: Array, other: Array) -> Array:
        return np.asarray(tensor == other, np.int32)

    def cast_like(self, tensor: Array, other: Array) -> Array:
        return tensor.astype(other.dtype)

    def from_numpy(self, array: Array) -> Array:
        return array

    def to_numpy(self, tensor: Array) -> Array:
        return np.asarray(tensor)

    def make_variable(self, tensor: Array) -> Array:
        return np.array(tensor)

    def assign(self, variable: Array, array: Array) -> Array:
        variable[...] = array
        return variable

    def make_generator(self, seed: int) -> np.random.Generator:
        return np.random.default_rng(seed)


class Mesh(BaseMesh):
    adapter = _NumpyAdapter()
