"""The one primitive behind every collective: its shapes, and how it runs and compiles."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import mlir

from hvdrun.common import arrays, xla
from hvdrun.common.operation import ALLGATHER, ALLTOALL, REDUCESCATTER, Operation
from hvdrun.jax import _custom_calls, _internals

_NAME_PREFIXES = ("allreduce", "allgather", "broadcast", "alltoall", "reducescatter")
_wave_numbers = itertools.count(1)


class Call(NamedTuple):
    """The operands are the tensors, then the splits if there are any.

    The results are one for each tensor, then the rows received from each member if `has_counts`.
    """

    operation: Operation
    members: int
    position: int
    has_splits: bool = False
    # The rows of each result. With None, eager calls take any count and compiled ones assume that
    # all ranks send equally many.
    rows: tuple[int, ...] | None = None
    is_padded: bool = False  # Fewer rows may arrive, and zeros follow them.
    in_buckets: bool = False  # An allreduce of gradients, made as several operations.

    @property
    def has_counts(self) -> bool:
        return self.is_padded or self.operation.kind == ALLTOALL

    def tensors(self, operands: Sequence[Any]) -> Sequence[Any]:
        return operands[:-1] if self.has_splits else operands

    def parts(self, tensors: Sequence[Any]) -> list[tuple[int, ...]]:
        """The tensors of each operation."""
        if not self.in_buckets:
            return [tuple(range(len(tensors)))]
        sizes = {i: tensor.size * tensor.dtype.itemsize for i, tensor in enumerate(tensors)}
        return [tuple(bucket) for bucket in xla.buckets(sizes)]

    def result_shape(self, index: int, shape: tuple[int, ...]) -> tuple[int, ...]:
        if self.rows is not None:
            return (self.rows[index], *shape[1:])
        if self.operation.kind == ALLGATHER:
            return (shape[0] * self.members, *shape[1:])
        if self.operation.kind == REDUCESCATTER:
            return ((shape[0] + self.members - 1 - self.position) // self.members, *shape[1:])
        return shape


primitive = Primitive("hvdrun_collective")
primitive.multiple_results = True


def bind(call: Call, *operands: Any) -> list[Any]:
    return list(primitive.bind(*operands, call=call))


def _shapes(*operands: Any, call: Call) -> tuple[list[Any], set[Any]]:
    results = [
        jax.core.ShapedArray(call.result_shape(i, tensor.shape), tensor.dtype)
        for i, tensor in enumerate(call.tensors(operands))
    ]
    if call.has_counts:
        results.append(jax.core.ShapedArray((call.members,), np.int32))
    return results, {_internals.EFFECT}


def _compile(*operands: Any, call: Call) -> list[Any]:
    operation, tensors = call.operation, call.tensors(operands)
    shapes = [call.result_shape(i, tensor.shape) for i, tensor in enumerate(tensors)]
    counts = []
    if call.has_counts:
        rows = [len(tensor) for tensor in tensors] + [shape[0] for shape in shapes]
        splits = operands[-1] if call.has_splits else np.zeros(call.members, np.int32)
        counts.append(jnp.concatenate([np.array(rows, np.int32), splits]))
    # Names are those of the NumPy binding, so that its ranks and eager ones can take part.
    name = operation.name and f"{_NAME_PREFIXES[operation.kind]}.{operation.name}"
    spec = functools.partial(
        xla.encode,
        operation._replace(name=name),
        queue_repeats=True,
        has_splits=call.has_splits,
        has_counts=call.has_counts,
        bounded=call.is_padded,
        wave=next(_wave_numbers) if call.in_buckets else 0,
    )
    keeps_shape = operation.kind not in xla.MOVES_ROWS
    parts = [_custom_calls.Part(spec(tensors=len(p)), p, keeps_shape) for p in call.parts(tensors)]
    results = _custom_calls.run(parts, tensors, shapes, counts)
    if not call.has_counts:
        return results
    received = results.pop()[2 * len(tensors) :]
    if call.is_padded:
        results = [_zeros_from(result, received.sum()) for result in results]
    return [*results, received]


def _zeros_from(array: Any, row: Any) -> Any:
    is_used = jax.lax.broadcasted_iota(np.int32, array.shape, 0) < row
    return jnp.where(is_used, array, jnp.zeros((), array.dtype))


def _run_eagerly(*operands: Any, call: Call) -> list[Any]:
    """Compiles the call only for device arrays whose result shapes are known."""
    devices = [
        d for operand in operands if isinstance(operand, jax.Array) for d in operand.devices()
    ]
    needs_rows = call.operation.kind in (ALLGATHER, ALLTOALL) and call.rows is None
    if not needs_rows and not _is_on_host(devices):
        return list(_internals.apply_primitive(primitive, *operands, call=call))

    _internals.finish_dispatched()
    operation = call.operation._replace(staged=not _is_on_host(devices))
    if call.has_splits:
        operation = operation._replace(numbers=tuple(np.asarray(operands[-1]).tolist()))
    results = list(call.tensors(operands))
    for part in call.parts(results):
        request, finish = arrays.start(operation, [results[i] for i in part], False)
        for i, result in zip(part, finish(), strict=True):
            results[i] = result
    if call.is_padded:
        results = [_padded(r, rows) for r, rows in zip(results, call.rows or (), strict=True)]
    if call.has_counts:
        results.append(np.array(request.splits(), np.int32))
    is_default = not devices or devices[0] == _default_device()
    return list(jax.device_put(results, None if is_default else devices[0]))


def _default_device() -> Any:
    chosen = jax.config.jax_default_device  # A device, the name of a platform, or None.
    return chosen if isinstance(chosen, jax.Device) else jax.local_devices(backend=chosen)[0]


def _is_on_host(devices: Sequence[Any]) -> bool:
    return all(device.platform == "cpu" for device in devices)


def _padded(array: arrays.Array, rows: int) -> arrays.Array:
    if len(array) > rows:
        raise ValueError(f"the result has {len(array)} rows, more than max_rows={rows}")
    return np.concatenate([array, np.zeros((rows - len(array), *array.shape[1:]), array.dtype)])


primitive.def_effectful_abstract_eval(_shapes)
primitive.def_impl(_run_eagerly)
mlir.register_lowering(primitive, mlir.lower_fun(_compile, multiple_results=True))
