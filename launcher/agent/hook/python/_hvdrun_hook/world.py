"""Reports the collectives of one world to the launcher, while it runs and when it ends.

The launcher fails a job whose ranks differ. So a group is left out wherever it is in doubt which
entries belong to it, or whether its members number them alike.
"""

from __future__ import annotations

import _thread
import os
import sys
import time

from . import FOLDER, group_calls, groups, rendezvous, wire

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_SCOPE = "hvdrun_calls_1"  # See launcher/protocol/group_calls.h.
_RANK, _SIZE = os.environ.get("HOROVOD_RANK", ""), os.environ.get("HOROVOD_SIZE", "")
# The agent empties this folder between attempts.
_SCRATCH = os.path.dirname(FOLDER)
_OTHER_NUMBERING = f"{_SCRATCH}/world-with-other-ranks"

# A report holds the GIL for about 60 ms, if the recorder has its usual size.
_PERIOD_SECONDS = 20
_USUAL_ENTRIES = 2000
_LEAST_NEW_OPERATIONS = 100
_PATIENCE_SECONDS = 5.0
# The recorder learns that an operation has finished only after its caller does.
_SETTLING_PAUSES = (0.005, 0.05, 0.1)

_ids_of_ended_worlds: dict[str, set[str]] = {}  # By back end.


def _store_address(group: Any) -> str | None:
    store = groups.c10d()._world.pg_map[group][1]
    while hasattr(store, "underlying_store"):
        store = store.underlying_store
    address = getattr(store, "port", None) or getattr(store, "path", None)
    return str(address).replace("/", "%")[-150:] if address else None


def _create(path: str) -> bool:
    try:
        os.close(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))
    except FileExistsError:
        return False
    return True


def _name_of_world(group: Any) -> str | None:
    """The same on all ranks, and that of no other world. None if the world is not the job's."""
    address = _store_address(group)
    if str(group.size()) != _SIZE or group.size() == 1 or address is None:
        return None
    if str(group.rank()) != _RANK:
        # Each rank may be running a whole world, in which one process has the rank's own number.
        _create(_OTHER_NUMBERING)
        return None
    # Files count the worlds, since a rank may run several programs one after another.
    count = 1
    while not _create(f"{_SCRATCH}/world.{_RANK}.{address}.{count}"):
        count += 1
    return f"{address}.{count}"


def _counters(backend: str) -> dict[str, dict[str, int]]:
    counters: dict[str, dict[str, int]] = groups.dump(backend, False, False).get("pg_status", {})
    return counters


def _is_at_rest(backend: str) -> bool:
    return all(
        counts["last_completed_collective"] >= counts["last_enqueued_collective"]
        for counts in _counters(backend).values()
    )


class _Group:
    """What the reports need of a group. It outlives the group."""

    def __init__(self, group: Any) -> None:
        self.ranks = groups.encode_ranks(group)
        self.group = sys.modules["weakref"].ref(group)
        self.has_namesake = False
        backends = {group._get_backend(device).name() for device in group._device_types}
        self.calls = {
            backend: group_calls.GroupCalls(backend)
            for backend in backends
            if backend == "gloo" or backend.startswith("nccl")
        }


class World:
    """Any thread may call it."""

    def __init__(self, default_group: Any) -> None:
        self._name = _name_of_world(default_group)
        self._lock = _thread.allocate_lock()
        self._groups: dict[str, _Group] = {}  # By name.
        self._has_ended = False
        self._period = _PERIOD_SECONDS
        self._reported_at = time.time()
        self._reported_operations = 0

    def mute(self) -> None:
        """For a forked child, whose recorder holds the parent's entries."""
        self._name = None
        self._lock = _thread.allocate_lock()

    def report_if_due(self, thorough: bool, has_captured_graph: bool) -> None:
        # Periods begin by the clock, so that all ranks pause for their reports at the same poll.
        now = time.time()
        if not self._name or not (
            thorough or now // self._period != self._reported_at // self._period
        ):
            return
        with self._lock:
            if self._has_ended:
                return
            self._reported_at = now
            self.note_groups()
            operations = sum(
                counts["last_enqueued_collective"] + 1
                for backend in self._backends()
                for counts in _counters(backend).values()
            )
            least = 1 if thorough else _LEAST_NEW_OPERATIONS
            if operations - self._reported_operations >= least and self._report(has_captured_graph):
                self._reported_operations = operations

    def end(self, has_captured_graph: bool) -> None:
        has_lock = self._lock.acquire(timeout=_PATIENCE_SECONDS)
        self._has_ended = True
        try:
            self.note_groups()
            if has_lock and self._name:
                self._report(has_captured_graph)
        finally:
            for backend in self._backends():
                _ids_of_ended_worlds[backend] = set(_counters(backend))
            if has_lock:
                self._lock.release()

    def note_groups(self) -> None:
        """Call it before a group is destroyed, since the recorder does not know its members."""
        for group, name in list(groups.c10d()._world.pg_names.items()):
            if name in self._groups:
                self._groups[name].has_namesake |= self._groups[name].group() is not group
                continue
            try:
                self._groups.setdefault(name, _Group(group))
            except Exception:
                continue  # It is just being made or destroyed.

    def _backends(self) -> set[str]:
        return {backend for group in list(self._groups.values()) for backend in group.calls}

    def _read(self, backend: str) -> list[dict[str, Any]]:
        """The entries of this world's collectives."""
        old_ids = _ids_of_ended_worlds.get(backend, set())
        entries: list[dict[str, Any]] = []
        for pause in (0, *_SETTLING_PAUSES) if self._has_ended else (0,):
            time.sleep(pause)
            # As groups.py explains, NCCL's older back end must have nothing unfinished.
            if backend == "nccl" and not _is_at_rest(backend):
                continue
            held = groups.dump(backend, True, groups.can_name_callers()).get("entries", ())
            # A larger recorder takes longer to read, and longer to fill.
            self._period = max(self._period, _PERIOD_SECONDS * (len(held) // _USUAL_ENTRIES))
            entries = [e for e in held if not e["is_p2p"] and str(e["pg_id"]) not in old_ids]
            if not entries or groups.is_finished(entries[-1]):
                break
        return entries

    def _shared_ids(self) -> set[str]:
        """The groups in which two back ends draw numbers from one counter.

        Ranks may interleave the calls of the two differently, as with a checkpoint's thread.
        """
        recorded_for = [set(_counters(b)) for b in self._backends() if not groups.records_itself(b)]
        return {
            key for ids in recorded_for for key in ids if sum(key in o for o in recorded_for) > 1
        }

    def _report(self, has_captured_graph: bool) -> bool:
        """Returns whether there was anything to report."""
        found: dict[tuple[str, str], list[dict[str, Any]]] = {}  # By group and back end.
        for backend in self._backends():
            # A graph's replays are not recorded, and another rank may make the same calls eagerly.
            if backend == "gloo" or not has_captured_graph:
                for entry in self._read(backend):
                    found.setdefault((entry["process_group"][0], backend), []).append(entry)
        shared_ids = self._shared_ids()
        self.note_groups()

        encoded = []
        for (name, backend), entries in found.items():
            group, ids = self._groups.get(name), {str(entry["pg_id"]) for entry in entries}
            if not group or group.has_namesake or backend not in group.calls or len(ids) > 1:
                continue
            if ids & shared_ids and not groups.records_itself(backend):
                continue
            identity = wire.text(f"{self._name} {backend}") + wire.text(name) + group.ranks
            encoded.append(identity + group.calls[backend].encode(entries, self._has_ended))
        if encoded and not os.path.exists(_OTHER_NUMBERING):
            rendezvous.put(_SCOPE, _RANK, wire.vector(encoded))
        return bool(found)
