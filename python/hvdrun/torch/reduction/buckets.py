"""Which gradients travel together, as one grouped operation.

A gradient that is in no bucket is sent singly, and so are those of a bucket that a pass leaves
incomplete. At their next meeting the ranks tell each other of these, and each makes the same change
to its plan: new gradients are put in buckets, and an incomplete bucket is split. Buckets are never
merged again, so the plan settles even if passes keep reaching different parameters.

Results do not depend on the ranks having the same plan. A bucket's name covers all that it holds,
and a rank adds zeros to any message that it has not sent itself.
"""

import hashlib
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

import torch

# The limits of DistributedDataParallel. The first bucket is small, so that it leaves early.
FIRST_BYTES = 1 << 20
BYTES = 25 << 20
# Buckets on the CPU are smaller, since its transfers are slower and nothing overlaps the last one.
CPU_BYTES = 8 << 20

#: A tensor's dimensions, from the outermost in memory to the innermost. None is the usual order.
DimOrder = tuple[int, ...] | None


class Single(NamedTuple):
    """A gradient that a rank has sent outside a bucket."""

    #: Gradients of different kinds cannot share a bucket. Only one rank's kinds are compared.
    kind: Hashable
    size: int  # in bytes
    dim_order: DimOrder
    is_cpu: bool


#: One rank's, by key, in the order in which it sent them.
Singles = dict[str, Single]


class Bucket:
    """Its gradients are sent with their dimensions in `dim_orders`, whatever their layout is."""

    __slots__ = ("dim_orders", "keys", "name")

    def __init__(self, members: dict[str, DimOrder]) -> None:
        self.keys, self.dim_orders = list(members), list(members.values())
        self.name = self.keys[0]
        if len(members) > 1 or self.dim_orders[0] is not None:
            digest = hashlib.blake2b(repr(members).encode(), digest_size=8).hexdigest()
            self.name = f"{self.keys[0]}:{self.keys[-1]}.bucket{digest}"


class BucketPlan:
    def __init__(self) -> None:
        self.by_key: dict[str, Bucket] = {}

    def learn(self, everyones: Sequence[Singles]) -> None:
        """Takes what each rank has sent singly since the last meeting, in the order of ranks."""
        keys = dict.fromkeys(key for singles in everyones for key in singles)
        incomplete = dict.fromkeys(self.by_key[key] for key in keys if key in self.by_key)
        new = [key for key in keys if key not in self.by_key]
        for bucket in incomplete:
            dim_orders = dict(zip(bucket.keys, bucket.dim_orders, strict=True))
            for alike in _sent_alike(bucket.keys, everyones):
                self._add({key: dim_orders[key] for key in alike})
        for alike in _sent_alike(new, everyones):
            senders = [singles for singles in everyones if alike[0] in singles]
            for part in _cut_by_size(alike, senders[0]):
                self._add({key: _common_dim_order(key, senders) for key in part})

    def _add(self, members: dict[str, DimOrder]) -> None:
        self.by_key.update(dict.fromkeys(members, Bucket(members)))


def describe(singles: Singles) -> str:
    """A summary of `singles`. Ranks with equal summaries would build the same buckets."""
    numbers: dict[Hashable, int] = {}
    kinds = [numbers.setdefault(single.kind, len(numbers)) for single in singles.values()]
    return repr([kinds, [(key, single._replace(kind=None)) for key, single in singles.items()]])


def dim_order_of(grad: torch.Tensor) -> DimOrder:
    if grad.is_contiguous():
        return None
    strides = grad.stride()
    order = tuple(sorted(range(len(strides)), key=lambda dim: -strides[dim]))
    return order if grad.permute(order).is_contiguous() else None


def _sent_alike(keys: Iterable[str], everyones: Sequence[Singles]) -> Iterable[list[str]]:
    """Keeps together the keys that the same ranks have sent, each rank as one kind."""
    parts: dict[Hashable, list[str]] = {}
    for key in keys:
        kinds = tuple(singles[key].kind if key in singles else None for singles in everyones)
        parts.setdefault(kinds, []).append(key)
    return parts.values()


def _cut_by_size(keys: list[str], singles: Singles) -> Iterator[list[str]]:
    start, room = 0, FIRST_BYTES
    for end, key in enumerate(keys, 1):
        room -= singles[key].size
        if room <= 0 or end == len(keys):
            yield keys[start:end]
            start, room = end, CPU_BYTES if singles[key].is_cpu else BYTES


def _common_dim_order(key: str, senders: list[Singles]) -> DimOrder:
    orders = {singles[key].dim_order for singles in senders}
    return orders.pop() if len(orders) == 1 else None
