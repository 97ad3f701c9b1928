"""Collectives along the axes of a mesh."""

import itertools
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hvdrun.common import job, process_sets
from hvdrun.common.objects import allgather_object
from hvdrun.common.operation import Adasum, Average
from hvdrun.common.process_sets import ProcessSet
from hvdrun.mesh import checkpoint, reductions
from hvdrun.mesh.adapter import Adapter
from hvdrun.mesh.checkpoint import ShardedVariable
from hvdrun.mesh.grid import Grid, Layout


class BaseMesh(Grid):
    """The job's ranks on named axes, in row-major order: `Mesh({"x": 2, "y": 3})`.

    Every rank must create it, with the same shape. Gradients are those of the sum of all ranks'
    losses, so they equal what one process would get.
    """

    adapter: Adapter

    def __init__(self, shape: Mapping[str, int]) -> None:
        shapes = allgather_object(list(shape.items()), name="mesh")
        for rank, theirs in enumerate(shapes):
            if theirs != shapes[0]:
                raise ValueError(
                    f"the ranks disagree on the mesh: rank 0 has {dict(shapes[0])}, "
                    f"and rank {rank} has {dict(theirs)}"
                )
        super().__init__(shape, job.current().size, job.current().rank)
        self._sets = {axis: self._register(axis) for axis in self.shape}
        # A reduction over several axes is one collective, so that an average is rounded once and
        # has no partial sums to overflow.
        long_axes = [axis for axis in self.shape if self.size(axis) > 1]
        self._spans = {frozenset([axis]): self._sets[axis] for axis in long_axes}
        for count in range(2, len(long_axes)):
            for axes in itertools.combinations(long_axes, count):
                self._spans[frozenset(axes)] = self._register(*axes)
        self._spans[frozenset(long_axes)] = process_sets.global_process_set

    def _register(self, *axes: str) -> ProcessSet:
        """Registers every set of ranks that differ only along `axes`, and returns this rank's."""
        sets = [process_sets.find_or_add(ProcessSet(ranks)) for ranks in self.lines(*axes)]
        return next(members for members in sets if members.included())

    def process_set(self, axis: str) -> ProcessSet:
        """The ranks that differ from this one only along `axis`."""
        self.size(axis)
        return self._sets[axis]

    def coordinate_tensor(self, axis: str) -> Any:
        return self.adapter.from_numpy(np.array(self.coordinate(axis), np.int32))

    def rank_tensor(self) -> Any:
        return self.adapter.from_numpy(np.array(self.rank, np.int32))

    def allreduce(
        self, tensor: Any, axes: str | Sequence[str], op: int = Average, name: str | None = None
    ) -> Any:
        """Reduces over the ranks that differ from this one only along `axes`."""
        axes = [axes] if isinstance(axes, str) else list(axes)
        if len(set(axes)) < len(axes):
            raise ValueError(f"the axes {axes} repeat an axis")
        if op == Adasum:
            raise NotImplementedError("a mesh does not reduce with Adasum")
        long_axes = frozenset(axis for axis in axes if self.size(axis) > 1)
        if not axes:
            return tensor
        members = self._spans[long_axes] if long_axes else self._sets[axes[0]]
        return reductions.allreduce(self.adapter, tensor, op, name, members)

    def allconcat(
        self, tensor: Any, mesh_axis: str, concat_axis: int = 0, name: str | None = None
    ) -> Any:
        """Concatenates the tensors of the ranks along `mesh_axis`, in coordinate order."""
        adapter, count = self.adapter, self.size(mesh_axis)
        concat_axis, shape = _dimension(tensor, concat_axis), list(tensor.shape)
        # An allgather's gradient is the average over ranks, and a mesh's is the sum.
        block = adapter.scale_gradient(adapter.reshape(tensor, [1, *shape]), count)
        blocks = adapter.collectives.allgather(block, name=name, process_set=self._sets[mesh_axis])
        shape[concat_axis] *= count
        return adapter.reshape(adapter.move_axis(blocks, 0, concat_axis), shape)

    def alltoall(
        self,
        tensor: Any,
        mesh_axis: str,
        split_axis: int,
        concat_axis: int,
        name: str | None = None,
    ) -> Any:
        """Scatters `split_axis` along `mesh_axis`, and concatenates the parts on `concat_axis`."""
        adapter, count = self.adapter, self.size(mesh_axis)
        split_axis, concat_axis = _dimension(tensor, split_axis), _dimension(tensor, concat_axis)
        shape = list(tensor.shape)
        shape[split_axis] = self.block_length(shape[split_axis], split_axis, mesh_axis)
        # One row for each rank: the runtime then checks that all ranks' blocks have one shape.
        blocks = adapter.reshape(tensor, [*shape[:split_axis], count, *shape[split_axis:]])
        blocks = adapter.collectives.alltoall(
            adapter.move_axis(blocks, split_axis, 0), name=name, process_set=self._sets[mesh_axis]
        )
        shape[concat_axis] *= count
        return adapter.reshape(adapter.move_axis(blocks, 0, concat_axis), shape)

    def shift(
        self,
        tensor: Any,
        mesh_axis: str,
        offset: int = 1,
        wrap: bool = True,
        name: str | None = None,
    ) -> Any:
        """Sends to the rank `offset` ahead. Without `wrap`, a rank with no sender gets zeros."""
        dest = self.neighbor(mesh_axis, offset, wrap)
        source = self.neighbor(mesh_axis, -offset, wrap)
        return self.adapter.sendrecv(tensor, dest, source, name, self._sets[mesh_axis])

    def halo_exchange(
        self,
        tensor: Any,
        mesh_axis: str,
        axis: int = 0,
        width: int = 1,
        wrap: bool = False,
        name: str | None = None,
    ) -> Any:
        """Pads both ends of `axis` with `width` entries from neighbouring blocks, or zeros."""
        axis = _dimension(tensor, axis)
        length = tensor.shape[axis]
        if width < 0 or (width and not length):
            raise ValueError(f"a halo of width {width} does not fit a block of length {length}")
        parts = [tensor]
        before = (slice(None),) * axis
        # A halo that is wider than a block reaches several ranks.
        for distance, covered in enumerate(range(0, width, length or 1), start=1):
            count = min(length, width - covered)
            last, first = (*before, slice(length - count, length)), (*before, slice(0, count))
            up, down = (name and f"{name}.{side}{distance}" for side in ("up", "down"))
            parts.insert(0, self.shift(tensor[last], mesh_axis, distance, wrap, up))
            parts.append(self.shift(tensor[first], mesh_axis, -distance, wrap, down))
        return self.adapter.concat(parts, axis)

    def shard(self, whole: Any, layout: Layout) -> Any:
        """This rank's block of an array that every rank has. It does not communicate."""
        return whole[self.block(list(whole.shape), layout)]

    def gather(self, shard: Any, layout: Layout, name: str | None = None) -> Any:
        """The whole array, on every rank."""
        for dimension, axis in self.splits(layout, len(shard.shape)):
            shard = self.allconcat(shard, axis, dimension, name and f"{name}.{axis}")
        return shard

    def seed(self, seed: int, layout: Layout) -> int:
        """A 63-bit seed that is the same on the replicas of a shard, and differs between shards."""
        key = [n for i, axis in self.splits(layout) for n in (i, self.coordinate(axis))]
        return int(np.random.SeedSequence(seed, spawn_key=key).generate_state(1, np.uint64)[0]) >> 1

    def random(self, seed: int, layout: Layout) -> Any:
        """The framework's random generator, seeded with `self.seed(seed, layout)`."""
        return self.adapter.make_generator(self.seed(seed, layout))

    def variable(self, shard: Any, layout: Layout) -> ShardedVariable:
        """A trainable copy of this rank's shard that knows its place in the whole array."""
        shape = self.whole_shape(list(shard.shape), layout)
        return ShardedVariable(self.adapter.make_variable(shard), tuple(layout), shape)

    def save(
        self, folder: str | os.PathLike[str], variables: Mapping[str, ShardedVariable]
    ) -> None:
        """Writes each shard once, to a folder that all hosts share. Every rank must call it."""
        checkpoint.save(self, self.adapter, os.fspath(folder), variables)

    def load(
        self, folder: str | os.PathLike[str], variables: Mapping[str, ShardedVariable]
    ) -> None:
        """Loads a checkpoint that was saved with any mesh and layout. Every rank must call it."""
        checkpoint.load(self, self.adapter, os.fspath(folder), variables)


def _dimension(tensor: Any, axis: int) -> int:
    ndim = len(tensor.shape)
    if not -ndim <= axis < ndim:
        raise ValueError(f"a tensor of shape {tuple(tensor.shape)} has no axis {axis}")
    if tensor.shape[axis] is None:
        raise ValueError(f"the length of axis {axis} must be known when the graph is traced")
    return axis % ndim
