"""Process sets: the subsets of ranks that a collective can run on."""

import itertools
import operator
import sys
import weakref
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from hvdrun import _core
from hvdrun.common import job, rounds
from hvdrun.common.process_set_index import ProcessSetIndex


def is_mpi_comm(value: object) -> bool:
    """Whether `value` is an mpi4py communicator. Importing mpi4py to ask would start MPI."""
    mpi = sys.modules.get("mpi4py.MPI")
    return mpi is not None and isinstance(value, mpi.Comm)


class ProcessSet:
    """Some ranks of the job, given as a list or as an mpi4py communicator.

    It can be used once `init(process_sets=...)` or `add_process_set` has registered it.
    """

    def __init__(self, ranks_or_comm: Iterable[int] | Any) -> None:
        self.process_set_id: int | None = None
        self.ranks: list[int] | None = None
        #: The ranks as given. In an elastic job, `ranks` lists only those that currently exist.
        self.given_ranks: tuple[int, ...] = ()
        self.mpi_comm: Any = None
        if is_mpi_comm(ranks_or_comm):
            self.mpi_comm = ranks_or_comm
            return
        try:
            self.ranks = sorted(operator.index(rank) for rank in ranks_or_comm)
        except TypeError:
            raise ValueError(
                f"a process set takes integer ranks or an MPI communicator, not {ranks_or_comm!r}"
            ) from None
        self.given_ranks = tuple(self.ranks)

    def size(self) -> int | None:
        """The number of members, or None while the set is not registered."""
        if self.process_set_id is None:
            return None
        job.current()
        return len(self.ranks or ())

    def rank(self) -> int | None:
        """This process's position among the members, or None while the set is not registered."""
        if self.process_set_id is None:
            return None
        own = job.current().rank
        if self.ranks is None or own not in self.ranks:
            raise ValueError(f"rank {own} is not a member of {self}")
        return self.ranks.index(own)

    def included(self) -> bool | None:
        """Whether this process is a member, or None while the members are unknown."""
        return None if self.ranks is None else job.current().rank in self.ranks

    def __repr__(self) -> str:
        return (
            f"ProcessSet(process_set_id={self.process_set_id}, ranks={self.ranks}, "
            f"mpi_comm={self.mpi_comm})"
        )


global_process_set = ProcessSet([])
global_process_set.process_set_id = 0

# The objects that stand for each id.
_registered: defaultdict[int, weakref.WeakSet[ProcessSet]] = defaultdict(weakref.WeakSet)
_given_at_init: list[ProcessSet] = []
_dynamic = False
_index = ProcessSetIndex()


def add_process_set(process_set: ProcessSet | Sequence[int]) -> ProcessSet:
    """Registers a set and returns it. Every rank of the job must make the same call."""
    if not isinstance(process_set, ProcessSet):
        process_set = ProcessSet(process_set)
    if process_set.process_set_id is not None:
        raise ValueError(f"{process_set} is already registered")
    if process_set.ranks is None:
        raise NotImplementedError("a set made from an MPI communicator must be passed to init()")
    _require_dynamic_mode("add_process_set")
    if (known := _index.find(process_set.ranks)) is not None:
        raise ValueError(f"process set {known} already has the ranks {process_set.ranks}")
    return find_or_add(process_set)


def remove_process_set(process_set: ProcessSet) -> bool:
    """Unregisters a set, on every rank of the job. False for the global or an unregistered set."""
    removed = process_set.process_set_id
    if not removed:
        return False
    _require_dynamic_mode("remove_process_set")
    if ranks_of(removed) is None:
        return False
    _index.remove(removed)
    for same in [process_set, *_registered.pop(removed, ())]:
        same.process_set_id = None
    job.announce_membership_change(removed)
    return True


def find_or_add(process_set: ProcessSet) -> ProcessSet:
    """Gives a set the id of an equal one, or registers it, in any mode. Every rank must call."""
    ranks = process_set.ranks or []
    found = _index.find(ranks)
    if found is None:
        found = _index.add(ranks)
    process_set.process_set_id = found
    _registered[found].add(process_set)
    job.announce_membership_change(found)
    return process_set


def with_ranks(ranks: list[int]) -> ProcessSet:
    """The registered set of these ranks, or else a new one that is not registered."""
    found = _index.find(ranks) if job.is_loaded() else None
    known = () if found is None else _registered[found]
    return next(iter(known), None) or ProcessSet(ranks)


def ranks_of(process_set_id: int) -> tuple[int, ...] | None:
    """None if there is no such set."""
    return _index.ranks_of(process_set_id)


def ids_and_ranks() -> dict[int, list[int]]:
    return {known: _core.process_set_ranks(known) for known in _core.process_set_ids()}


def attach(process_sets: Sequence[ProcessSet], comm: Any, dynamic: bool) -> None:
    """Gives the sets passed to init the ids that the runtime has for their ranks."""
    global _dynamic
    _dynamic = _dynamic or dynamic
    global_process_set.ranks = list(range(job.current().size))
    if comm is not None:
        global_process_set.mpi_comm = comm
    _index.forget()
    members = ids_and_ranks()
    ids = {tuple(ranks): known for known, ranks in members.items()}
    if not _registered:
        _given_at_init[:] = process_sets
    if rounds.is_elastic():
        given = dict.fromkeys(process_set.given_ranks for process_set in _given_at_init)
        ids = {ranks: known for known, ranks in enumerate(given, 1)}
    taken = {0: global_process_set}
    for process_set in process_sets:
        found = ids.get(process_set.given_ranks or tuple(process_set.ranks or ()))
        if found is None:
            raise ValueError(
                f"{process_set} was not passed to the first init(): use add_process_set()"
            )
        if taken.setdefault(found, process_set) is not process_set:
            raise ValueError(f"{process_set} has the same ranks as {taken[found]}")
    for found, process_set in taken.items():
        process_set.process_set_id = found
        process_set.ranks = members[found]
        _registered[found].add(process_set)


def given_at_init() -> list[ProcessSet]:
    return list(_given_at_init)


def detach() -> None:
    """Clears the ids at shutdown, since the next init may give them to other sets."""
    global _dynamic
    _dynamic = False
    for process_set in itertools.chain.from_iterable(_registered.values()):
        process_set.process_set_id = None
    _registered.clear()
    _index.forget()
    global_process_set.process_set_id = 0
    global_process_set.mpi_comm = None


def _require_dynamic_mode(function: str) -> None:
    job.current()
    if not _dynamic:
        raise ValueError(
            f'{function}() needs dynamic process sets: call init(process_sets="dynamic"), '
            "or set HOROVOD_DYNAMIC_PROCESS_SETS=1"
        )
