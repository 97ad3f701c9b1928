"""The mesh on JAX arrays, eager or under any transformation but forward-mode `allconcat`."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from hvdrun.common.arrays import Array
from hvdrun.common.process_sets import ProcessSet
from hvdrun.jax import collectives
from hvdrun.mesh.adapter import Adapter, Reduction, one_row_to
from hvdrun.mesh.mesh import BaseMesh


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _scale_gradient(factor: int, tensor: jax.Array) -> jax.Array:
    return tensor


_scale_gradient.defvjp(lambda _, tensor: (tensor, None), lambda factor, _, grad: (grad * factor,))


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _reduce(reduction: Reduction, tensor: jax.Array) -> jax.Array:
    return reduction.result(tensor)


@_reduce.defjvp
def _(reduction: Reduction, primals: Any, tangents: Any) -> tuple[jax.Array, jax.Array]:
    result = _reduce(reduction, *primals)
    return result, reduction.total(reduction.slope(primals[0], result) * tangents[0])


class _JaxAdapter(Adapter):
    collectives = collectives

    def sendrecv(
        self, tensor: Any, dest: int | None, source: int | None, name: str | None, line: ProcessSet
    ) -> jax.Array:
        rows, _ = collectives.alltoall(
            tensor[None], one_row_to(dest, line), max_rows=1, name=name, process_set=line
        )
        return rows[0]  # Without a source, this is the padding of zeros.

    def move_axis(self, tensor: Any, source: int, destination: int) -> jax.Array:
        return jnp.moveaxis(tensor, source, destination)

    def concat(self, tensors: list[Any], axis: int) -> jax.Array:
        return jnp.concatenate(tensors, axis)

    def reshape(self, tensor: Any, shape: list[int]) -> jax.Array:
        return jnp.reshape(tensor, shape)

    def scale_gradient(self, tensor: Any, factor: int) -> jax.Array:
        inexact = jnp.issubdtype(tensor.dtype, jnp.inexact)
        return _scale_gradient(factor, tensor) if inexact else tensor

    def differentiable(self, reduction: Reduction, tensor: Any) -> Any:
        def reduce(leaf: jax.Array) -> jax.Array:
            is_inexact = jnp.issubdtype(leaf.dtype, jnp.inexact)
            return _reduce(reduction, leaf) if is_inexact else reduction.result(leaf)

        return jax.tree.map(lambda leaf: reduce(jnp.asarray(leaf)), tensor)

    def matches(self, tensor: Any, other: Any) -> jax.Array:
        return (tensor == other).astype(jnp.int32)

    def cast_like(self, tensor: Any, other: Any) -> jax.Array:
        return tensor.astype(other.dtype)

    def from_numpy(self, array: Array) -> jax.Array:
        return jnp.asarray(array)

    def to_numpy(self, tensor: Any) -> Array:
        return np.asarray(tensor)

    def make_variable(self, tensor: Any) -> jax.Array:
        return jnp.array(tensor)

    def assign(self, variable: Any, array: Array) -> jax.Array:
        return jnp.asarray(array)

    def make_generator(self, seed: int) -> jax.Array:
        # Unless 64-bit types are on, a key takes only 32 bits at a time.
        low, high = np.uint32(seed & 0xFFFFFFFF), np.uint32(seed >> 32)
        return jax.random.fold_in(jax.random.key(low), high)


class Mesh(BaseMesh):
    adapter = _JaxAdapter()
