"""The geometry of a mesh, and of arrays laid out on it. It does no communication."""

import math
import operator
from collections.abc import Mapping, Sequence
from typing import TypeAlias

#: The mesh axis that splits each dimension of an array, or None. Trailing Nones are optional.
Layout: TypeAlias = Sequence[str | None]


class Grid:
    """Named axes over `size` ranks in row-major order, seen from `rank`."""

    def __init__(self, shape: Mapping[str, int], size: int, rank: int) -> None:
        self.shape = {axis: operator.index(length) for axis, length in shape.items()}
        self.rank = rank
        if any(length < 1 for length in self.shape.values()):
            raise ValueError(f"every axis of a mesh needs at least one rank: {self.shape}")
        if (needed := math.prod(self.shape.values())) != size:
            raise ValueError(f"the mesh {self.shape} needs {needed} ranks, but the job has {size}")
        lengths = list(self.shape.values())
        self._strides = {axis: math.prod(lengths[i + 1 :]) for i, axis in enumerate(self.shape)}

    def size(self, axis: str) -> int:
        """The number of ranks along `axis`."""
        if axis not in self.shape:
            raise ValueError(f"the mesh {self.shape} has no axis {axis!r}")
        return self.shape[axis]

    def coordinate(self, axis: str) -> int:
        """This rank's position along `axis`."""
        length = self.size(axis)
        return self.rank // self._strides[axis] % length

    def neighbor(self, axis: str, offset: int, wrap: bool) -> int | None:
        """The rank `offset` steps along `axis`, or None past the end."""
        own, length = self.coordinate(axis), self.size(axis)
        if not wrap and not 0 <= own + offset < length:
            return None
        return self.rank + ((own + offset) % length - own) * self._strides[axis]

    def lines(self, *axes: str) -> list[list[int]]:
        """All the lists of ranks that differ only in their coordinates along `axes`."""
        found: dict[int, list[int]] = {}
        for rank in range(math.prod(self.shape.values())):
            strides = ((self._strides[axis], self.size(axis)) for axis in axes)
            first = rank - sum(rank // stride % length * stride for stride, length in strides)
            found.setdefault(first, []).append(rank)
        return list(found.values())

    def block_length(self, length: int, dimension: int, axis: str) -> int:
        if length % self.size(axis):
            raise ValueError(
                f"dimension {dimension} has length {length}, which does not divide among the "
                f"{self.size(axis)} ranks of mesh axis {axis!r}"
            )
        return length // self.size(axis)

    def splits(self, layout: Layout, ndim: int | None = None) -> list[tuple[int, str]]:
        """The (dimension, axis) pairs of a layout, which is checked."""
        if isinstance(layout, str):
            raise ValueError(
                f"a layout is a list with an entry per dimension, such as [{layout!r}]"
            )
        if ndim is not None and len(layout) > ndim:
            raise ValueError(f"the layout {list(layout)} is too long for {ndim} dimensions")
        pairs = [(i, axis) for i, axis in enumerate(layout) if axis is not None and self.size(axis)]
        if len({axis for _, axis in pairs}) < len(pairs):
            raise ValueError(f"the layout {list(layout)} uses a mesh axis twice")
        return pairs

    def replica_axes(self, layout: Layout) -> list[str]:
        """The axes along which ranks hold the same shard."""
        used = {axis for _, axis in self.splits(layout)}
        return [axis for axis in self.shape if axis not in used]

    def block(self, whole_shape: Sequence[int], layout: Layout) -> tuple[slice, ...]:
        """Where this rank's shard lies in the whole array."""
        block = [slice(0, length) for length in whole_shape]
        for dimension, axis in self.splits(layout, len(whole_shape)):
            length = self.block_length(whole_shape[dimension], dimension, axis)
            start = self.coordinate(axis) * length
            block[dimension] = slice(start, start + length)
        return tuple(block)

    def shard_shape(self, whole_shape: Sequence[int], layout: Layout) -> tuple[int, ...]:
        return tuple(part.stop - part.start for part in self.block(whole_shape, layout))

    def whole_shape(self, shard_shape: Sequence[int], layout: Layout) -> tuple[int, ...]:
        shape = list(shard_shape)
        for dimension, axis in self.splits(layout, len(shape)):
            shape[dimension] *= self.size(axis)
        return tuple(shape)
