"""Finds the samples that an epoch still lacks, after the program has split its arrays again.

`fit` sees only this rank's share. A few rows of each share are hashed when an epoch begins, and
where those rows turn up later shows how the program splits its data.
"""

import hashlib
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from hvdrun.common import basics
from hvdrun.common.objects import allgather_object

_PROBES = 16


class Arrays(Protocol):
    """The arrays that this rank has given to `fit`, in one epoch."""

    count: int
    batch_size: int
    is_shuffled: bool

    def row(self, index: int) -> list[Any]:
        """That row of each input and target, in NumPy arrays."""

    def order(self, count: int, rank: int) -> Any:
        """The order in which `rank` reads `count` shuffled rows in this epoch."""

    def only(self, rows: Any) -> Any:
        """The `EpochData` of an epoch that consists of these rows, in this order."""


class Share(NamedTuple):
    """Describes one rank's arrays."""

    length: int
    batch_size: int
    is_shuffled: bool
    probes: tuple[bytes, ...]


@dataclass(frozen=True)
class Split:
    """The ranks' shares, from the moment at which `start` batches of the epoch were done."""

    shares: tuple[Share, ...]
    start: int

    def __deepcopy__(self, memo: Any) -> "Split":
        """Each commit copies the state, and a split never changes."""
        return self

    @property
    def length(self) -> int:
        return sum(share.length for share in self.shares)


#: Gives each rank's indices into the whole data.
Layout = Callable[[Split], list[range]]


def _by_stride(split: Split) -> list[range]:
    size = len(split.shares)
    return [range(rank, share.length * size, size) for rank, share in enumerate(split.shares)]


def _in_blocks(split: Split) -> list[range]:
    borders = itertools.accumulate((share.length for share in split.shares), initial=0)
    return [range(*pair) for pair in itertools.pairwise(borders)]


def describe(arrays: Arrays) -> Share:
    probes = tuple(_digest(arrays, index) for index in _probed(arrays.count))
    return Share(arrays.count, arrays.batch_size, arrays.is_shuffled, probes)


def is_unchanged(before: Split, now: Split) -> bool:
    """Whether each rank has the share that it had. An added rank must have a copy of another's."""
    shares = itertools.chain(before.shares, itertools.repeat(before.shares[-1]))
    return all(old == new for old, new in zip(shares, now.shares, strict=False))


def find_layout(earlier: Sequence[Split], now: Split, arrays: Arrays) -> Layout | None:
    """The layout that puts the hashed rows where they are now. All ranks must call it."""
    for layout in (_by_stride, _in_blocks):
        own = layout(now)[basics.rank()]
        matches = {
            _digest(arrays, own.index(indices[index])) == probe
            for split in earlier
            for share, indices in zip(split.shares, layout(split), strict=True)
            for index, probe in zip(_probed(share.length), share.probes, strict=True)
            if indices[index] in own
        }
        if set().union(*allgather_object(matches, "keras.resume.layout")) == {True}:
            return layout
    return None


def rows_left(splits: Sequence[Split], layout: Layout, arrays: Arrays) -> Any:
    """The rows that this rank trains on under the last split, in order.

    Under each split, a rank reads its share in Keras's order, without the samples that were done
    when that split began.
    """
    is_done = np.zeros(max(each.stop for split in splits for each in layout(split)), bool)

    def left(share: Share, indices: range, rank: int) -> Any:
        is_mixed = share.is_shuffled and share.length > 0
        rows = arrays.order(share.length, rank) if is_mixed else np.arange(share.length)
        return rows[~is_done[indices.start + indices.step * rows]]

    for split, following in itertools.pairwise(splits):
        for rank, (share, indices) in enumerate(zip(split.shares, layout(split), strict=True)):
            rows = left(share, indices, rank)[: (following.start - split.start) * share.batch_size]
            is_done[indices.start + indices.step * rows] = True
    rank = basics.rank()
    return left(splits[-1].shares[rank], layout(splits[-1])[rank], rank)


def _probed(length: int) -> list[int]:
    return [int(index) for index in np.linspace(0, length - 1, min(length, _PROBES))]


def _digest(arrays: Arrays, index: int) -> bytes:
    digest = hashlib.blake2b(digest_size=8)
    for part in map(np.asarray, arrays.row(index)):
        # The bytes of objects are addresses, and those of strings are padded to the longest.
        digest.update(repr(part.tolist()).encode() if part.dtype.kind in "OSU" else part.tobytes())
    return digest.digest()
