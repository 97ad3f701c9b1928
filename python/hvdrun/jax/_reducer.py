"""Reduces an optimizer's gradients, and makes sure that all ranks send the same leaves.

A short header travels with the gradients. Each of its bits is a pair of numbers, (1, 0) or (0, 1).
Under any reduction, a pair keeps its one zero only if all ranks sent the same bit.
"""

import hashlib
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from hvdrun.common.objects import allgather_object
from hvdrun.common.process_sets import ProcessSet
from hvdrun.jax import _host_calls
from hvdrun.jax.collectives import allgather, reduce_gradients
from hvdrun.jax.compression import Compression


class Reducer(NamedTuple):
    op: int
    compression: Any
    predivide: float
    process_set: ProcessSet

    def reduce(self, tree: Any) -> Any:
        """For a tree whose structure is known to be the same on all ranks."""
        return self._reduce(tree, None)[0]

    def reduce_by_leaf(
        self, tree: Any, flag: Any, gathered: Collection[str] = ()
    ) -> tuple[Any, Any]:
        """Returns the reduced tree, and whether `flag` is true on any rank. The leaves whose paths
        are in `gathered` are joined on their first axis, and not reduced."""
        leaves = leaves_by_path(tree)
        paths = tuple(leaves)
        bits = np.unpackbits(np.frombuffer(_digest(paths), np.uint8)).astype(bool)
        pairs = np.stack([bits, ~bits], axis=1)
        xp = jnp if isinstance(flag, jax.core.Tracer) else np
        header = xp.concatenate([xp.array([[flag, xp.logical_not(flag)]]), pairs])
        reduced, header = self._reduce([leaves[p] for p in paths if p not in gathered], header)
        is_set = (header if isinstance(header, jax.core.Tracer) else np.asarray(header)) != 0
        _host_calls.call_if((is_set[1:] != pairs).any(), _LeafComparison(paths, self.process_set))
        joined = allgather(
            [leaves[p] for p in paths if p in gathered], process_set=self.process_set
        )
        sources = iter(reduced), iter(joined)
        results = [next(sources[path in gathered]) for path in paths]
        return jax.tree.structure(tree).unflatten(results), is_set[0, 0] | ~is_set[0, 1]

    def _reduce(self, tree: Any, header: Any) -> tuple[Any, Any]:
        leaves, structure = jax.tree.flatten(tree)
        # The gradient of an integer has the type float0, and holds no numbers.
        chosen = [i for i, x in enumerate(leaves) if getattr(x, "dtype", None) != jax.dtypes.float0]
        pairs = [self.compression.compress(_as_array(leaves[i])) for i in chosen]
        sent = [tensor for tensor, _ in pairs]
        if header is not None:
            # The header is not compressed. It takes the last tensor's type, to be fused with it.
            is_floating = sent and jnp.issubdtype(sent[-1].dtype, jnp.floating)
            header = header.astype(sent[-1].dtype if is_floating else np.float32)
        received, header = reduce_gradients(
            (sent, header), self.op, Compression.none, self.predivide, self.process_set
        )
        for i, tensor, (_, context) in zip(chosen, received, pairs, strict=True):
            leaves[i] = self.compression.decompress(tensor, context)
        return structure.unflatten(leaves), header


def leaves_by_path(tree: Any) -> dict[str, Any]:
    """In the order of `jax.tree.leaves`, with keys such as `['dense']['kernel']`."""
    pairs = jax.tree_util.tree_leaves_with_path(tree)
    return {jax.tree_util.keystr(path): leaf for path, leaf in pairs}


def _as_array(leaf: Any) -> jax.Array:
    return leaf if isinstance(leaf, jax.Array) else jnp.asarray(leaf)


def _digest(paths: tuple[str, ...]) -> bytes:
    return hashlib.blake2b(repr(paths).encode(), digest_size=4).digest()


@dataclass(frozen=True)
class _LeafComparison:
    """All members call it together, once the header has shown that their trees differ."""

    paths: tuple[str, ...]
    process_set: ProcessSet

    def __call__(self, rows: Any) -> None:
        gathered = allgather_object(self.paths, "jax.leaves", self.process_set)
        members = zip(self.process_set.ranks or (), gathered, strict=True)
        (first, expected), *others = [pair for pair in members if pair[1] is not None]
        for rank, paths in others:
            for owner, own, other, theirs in (
                (first, expected, rank, set(paths)),
                (rank, paths, first, set(expected)),
            ):
                if missing := [path for path in own if path not in theirs]:
                    raise ValueError(
                        f"rank {owner} has a gradient for {missing[0] or 'the root of the tree'}, "
                        f"and rank {other} has none. Every rank must give the optimizer the same "
                        "leaves: pass zeros in place of None"
                    )
            if paths != expected:
                raise ValueError(
                    f"rank {first} and rank {rank} have their gradients in different orders. "
                    "Build the parameters in the same order on every rank"
                )
