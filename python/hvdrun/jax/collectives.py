"""The collectives. Each takes a pytree of arrays, and moves its leaves as one operation."""

import operator
from typing import Any

import jax
import jax.numpy as jnp

from hvdrun.common import job, xla
from hvdrun.common.exceptions import HorovodInternalError
from hvdrun.common.operation import (
    ALLGATHER,
    ALLREDUCE,
    ALLTOALL,
    BROADCAST,
    REDUCESCATTER,
    Average,
    Operation,
    Sum,
)
from hvdrun.common.process_sets import ProcessSet, global_process_set
from hvdrun.jax import _transforms as _transforms  # It gives the primitive its rules.
from hvdrun.jax._primitive import Call, bind
from hvdrun.jax.compression import Compression


def allreduce(
    tree: Any,
    *,
    op: int = Average,
    name: str | None = None,
    compression: Any = Compression.none,
    prescale_factor: float = 1.0,
    postscale_factor: float = 1.0,
    process_set: ProcessSet = global_process_set,
) -> Any:
    """Returns postscale * reduce(prescale * leaf) over the set; by default the average."""
    operation = Operation(ALLREDUCE, name, 0, op, float(prescale_factor), float(postscale_factor))
    return _run(_call(operation, process_set), tree, compression)


def reduce_gradients(
    tree: Any, op: int, compression: Any, predivide: float, process_set: ProcessSet
) -> Any:
    """An allreduce in several parts, each of which starts as soon as its leaves are ready."""
    operation = Operation(ALLREDUCE, None, 0, op, 1 / predivide, float(predivide))
    return _run(_call(operation, process_set)._replace(in_buckets=True), tree, compression)


def reducescatter(
    tree: Any,
    *,
    op: int = Average,
    name: str | None = None,
    compression: Any = Compression.none,
    prescale_factor: float = 1.0,
    postscale_factor: float = 1.0,
    process_set: ProcessSet = global_process_set,
) -> Any:
    """Sums or averages, and returns this member's share of each leaf's rows."""
    if op not in (Average, Sum):
        raise NotImplementedError("reducescatter takes op=Average or op=Sum")
    scales = float(prescale_factor), float(postscale_factor)
    return _run(
        _call(Operation(REDUCESCATTER, name, 0, op, *scales), process_set), tree, compression
    )


def broadcast(
    tree: Any,
    root_rank: int,
    *,
    name: str | None = None,
    process_set: ProcessSet = global_process_set,
) -> Any:
    """Returns the root's leaves. `root_rank` is a rank of the whole job, even in a subset."""
    operation = Operation(BROADCAST, name, peer=operator.index(root_rank))
    return _run(_call(operation, process_set), tree)


def allgather(
    tree: Any,
    *,
    max_rows: int | None = None,
    name: str | None = None,
    process_set: ProcessSet = global_process_set,
) -> Any:
    """Concatenates the members' leaves along their first dimension.

    Under `jit`, a length that differs between ranks needs `max_rows`. The result is then a pair:
    the tree, padded with zeros to that many rows, and the number of rows from each member.
    """
    call = _call(Operation(ALLGATHER, name), process_set)
    if max_rows is None:
        return _run(call, tree)
    leaves, structure = _flatten(call, tree)
    if len({len(leaf) for leaf in leaves}) != 1:
        raise ValueError("with max_rows, there must be leaves, all with the same number of rows")
    *results, counts = bind(_bounded(call, max_rows, len(leaves)), *leaves)
    return structure.unflatten(results), counts


def alltoall(
    tree: Any,
    splits: Any = None,
    *,
    max_rows: int | None = None,
    name: str | None = None,
    process_set: ProcessSet = global_process_set,
) -> Any:
    """Sends `splits[i]` rows of each leaf to member i, or equal shares. Concatenates what arrives.

    Under `jit`, pass `max_rows` unless each leaf receives as many rows as it has. The result is
    padded to `max_rows`. With `splits` or `max_rows`, it also returns the number of rows from each
    member.
    """
    call = _call(Operation(ALLTOALL, name), process_set)
    leaves, structure = _flatten(call, tree)
    has_counts = splits is not None or max_rows is not None
    if has_counts and not leaves:
        raise ValueError("an alltoall with splits or max_rows needs an array")
    if splits is None and has_counts and len({len(leaf) for leaf in leaves}) != 1:
        raise ValueError(
            "with max_rows and no splits, all leaves must have the same number of rows"
        )
    extra = []
    if splits is not None:
        splits = jnp.asarray(splits)
        if splits.shape != (call.members,) or not jnp.issubdtype(splits.dtype, jnp.integer):
            raise ValueError(
                f"splits must be {call.members} integers, not {splits.dtype}{list(splits.shape)}"
            )
        call, extra = call._replace(has_splits=True), [splits.astype(jnp.int32)]
    call = call if max_rows is None else _bounded(call, max_rows, 1)
    pairs = [bind(call, leaf, *extra) for leaf in leaves]  # The runtime takes one at a time.
    result = structure.unflatten([pair[0] for pair in pairs])
    return (result, pairs[0][1]) if has_counts else result


def broadcast_parameters(
    tree: Any, root_rank: int = 0, *, process_set: ProcessSet = global_process_set
) -> Any:
    """Returns the root's parameters or optimizer state, which may hold random keys."""

    def is_key(leaf: Any) -> bool:
        return isinstance(leaf, jax.Array) and jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key)

    def restore(leaf: Any, data: Any) -> Any:
        if is_key(leaf):
            return jax.random.wrap_key_data(data, impl=jax.random.key_impl(leaf))
        return data

    plain = jax.tree.map(lambda leaf: jax.random.key_data(leaf) if is_key(leaf) else leaf, tree)
    return jax.tree.map(restore, tree, broadcast(plain, root_rank, process_set=process_set))


def _call(operation: Operation, process_set: ProcessSet) -> Call:
    if not job.is_loaded():
        raise HorovodInternalError(job.NOT_INITIALIZED)
    members, position = process_set.size(), process_set.rank()
    if members is None or position is None:
        raise ValueError(f"{process_set} is not registered")
    return Call(operation._replace(process_set_id=process_set.process_set_id), members, position)


def _bounded(call: Call, max_rows: int, count: int) -> Call:
    return call._replace(rows=(xla.checked_bound(max_rows),) * count, is_padded=True)


def _flatten(call: Call, tree: Any) -> tuple[list[Any], Any]:
    leaves, structure = jax.tree.flatten(tree)
    leaves = [leaf if isinstance(leaf, jax.Array) else jnp.asarray(leaf) for leaf in leaves]
    if call.operation.kind in xla.MOVES_ROWS and any(leaf.ndim == 0 for leaf in leaves):
        raise ValueError("this collective moves rows, and a scalar has none")
    return leaves, structure


def _run(call: Call, tree: Any, compression: Any = Compression.none) -> Any:
    leaves, structure = _flatten(call, tree)
    pairs = [compression.compress(leaf) for leaf in leaves]
    results = bind(call, *(leaf for leaf, _ in pairs)) if pairs else []
    return structure.unflatten(
        [compression.decompress(r, ctx) for r, (_, ctx) in zip(results, pairs, strict=True)]
    )
