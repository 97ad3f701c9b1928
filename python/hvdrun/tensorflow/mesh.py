"""The mesh on TensorFlow tensors: eager, in graphs and under XLA."""

import types
from typing import Any

import numpy as np
import tensorflow as tf

from hvdrun.common.arrays import Array
from hvdrun.common.process_sets import ProcessSet
from hvdrun.mesh.adapter import Adapter, Reduction, one_row_to
from hvdrun.mesh.mesh import BaseMesh
from hvdrun.tensorflow.mpi_ops import allgather, alltoall, plain
from hvdrun.tensorflow.reductions import allreduce


class _TensorFlowAdapter(Adapter):
    collectives = types.SimpleNamespace(allgather=allgather, allreduce=allreduce, alltoall=alltoall)

    def sendrecv(
        self, tensor: Any, dest: int | None, source: int | None, name: str | None, line: ProcessSet
    ) -> tf.Tensor:
        # The sum of no rows gives zeros that stay connected, so the backward exchange runs too.
        rows, _ = alltoall(
            tensor[None], one_row_to(dest, line), name=name, process_set=line, max_rows=1
        )
        block = tf.reduce_sum(rows, 0) if source is None else rows[0]
        return tf.ensure_shape(block, tensor.shape)

    def move_axis(self, tensor: Any, source: int, destination: int) -> tf.Tensor:
        order = [axis for axis in range(len(tensor.shape)) if axis != source]
        order.insert(destination, source)
        return tf.transpose(tensor, order)

    def concat(self, tensors: list[Any], axis: int) -> tf.Tensor:
        return tf.concat(tensors, axis)

    def reshape(self, tensor: Any, shape: list[int]) -> tf.Tensor:
        return tf.reshape(tensor, [-1 if length is None else length for length in shape])

    def scale_gradient(self, tensor: Any, factor: int) -> tf.Tensor:
        if not (tensor.dtype.is_floating or tensor.dtype.is_complex):
            return tensor

        @tf.custom_gradient
        def same(value: tf.Tensor) -> tuple[tf.Tensor, Any]:
            return tf.identity(value), lambda grad: tf.convert_to_tensor(grad) * factor

        return same(tensor)

    def differentiable(self, reduction: Reduction, tensor: Any) -> tf.Tensor:
        @tf.custom_gradient
        def reduce(value: tf.Tensor) -> tuple[tf.Tensor, Any]:
            result = reduction.result(tf.stop_gradient(value))

            def gradient(grad: Any) -> tf.Tensor:
                slope = tf.math.conj(reduction.slope(value, result))
                return slope * reduction.total(tf.convert_to_tensor(grad))

            return result, gradient

        tensor = tf.convert_to_tensor(tensor)
        is_inexact = tensor.dtype.is_floating or tensor.dtype.is_complex
        return reduce(tensor) if is_inexact else reduction.result(tensor)

    def matches(self, tensor: Any, other: Any) -> tf.Tensor:
        return tf.cast(tf.equal(tensor, other), tf.int32)

    def cast_like(self, tensor: Any, other: Any) -> tf.Tensor:
        return tf.cast(tensor, other.dtype)

    def from_numpy(self, array: Array) -> tf.Tensor:
        return tf.constant(array)

    def to_numpy(self, tensor: Any) -> Array:
        return np.asarray(tensor.numpy())

    def make_variable(self, tensor: Any) -> tf.Variable:
        return tf.Variable(tensor)

    def assign(self, variable: tf.Variable, array: Array) -> tf.Variable:
        variable.assign(array)
        return variable

    def make_generator(self, seed: int) -> tf.random.Generator:
        return tf.random.Generator.from_key_counter(seed, [0, 0], "philox")


class Mesh(BaseMesh):
    adapter = _TensorFlowAdapter()

    allreduce = plain(BaseMesh.allreduce)
    allconcat = plain(BaseMesh.allconcat)
    alltoall = plain(BaseMesh.alltoall)
    shift = plain(BaseMesh.shift)
    halo_exchange = plain(BaseMesh.halo_exchange)
    shard = plain(BaseMesh.shard)
    gather = plain(BaseMesh.gather)
    coordinate_tensor = plain(BaseMesh.coordinate_tensor)
