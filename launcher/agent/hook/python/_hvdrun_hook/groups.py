"""How far this rank has come in each of torch.distributed's process groups.

PyTorch has no public interface for this. There are four kinds of source:

- One Flight Recorder for each back end, read with _dump_fr_trace. Gloo has it from 2.8 on.
- The recorder of the older NCCL back end, read with _dump_nccl_trace. Reading its entries queries
  the CUDA events of unfinished operations, which can break the capture of a CUDA graph. So they are
  read only while nothing is unfinished, or something is stuck.
- Our own back end, which counts the operations that have begun and ended.
- The group's sequence number, which tells how many operations have begun and nothing more.
"""

from __future__ import annotations

import os
import sys
import time

from . import wire

# An import on the hook's thread could race with the program's, or find one of its files instead.
# So pickle and weakref are taken from sys.modules, where PyTorch has put them.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_OWN_BACKEND = "hvdrun"
_LATEST = 64
_MOST_ENTRIES = 256
_MOST_SEARCHES = 3
_STUCK_SECONDS = 0.9
_NATIVE_STACK_VARIABLES = ("TORCH_FR_CPP_STACK", "TORCH_NCCL_TRACE_CPP_STACK")
_PLACE_IN_JOB = os.environ.get("HOROVOD_RANK"), os.environ.get("HOROVOD_SIZE")


def c10d() -> Any:
    return sys.modules.get("torch.distributed.distributed_c10d")


def is_initialized() -> bool:
    return bool(getattr(getattr(c10d(), "_world", None), "pg_names", None))


def _world_is_the_job() -> bool:
    """False for a rank that has made a world of its own, as in a sweep, or has another number."""
    world = c10d()._world.default_pg
    return world is not None and (str(world.rank()), str(world.size())) == _PLACE_IN_JOB


def dump(backend: str, entries: bool, stacks: bool) -> dict[str, Any]:
    native = sys.modules["torch"]._C._distributed_c10d
    try:
        if backend == "nccl":
            data = native._dump_nccl_trace(entries, stacks, False)
        elif backend == "gloo":
            data = native._dump_fr_trace(entries, stacks, False)
        else:
            data = native._dump_fr_trace(entries, stacks, False, backend)
    except (AttributeError, TypeError):
        return {}  # This version has no such recorder.
    loaded: dict[str, Any] = sys.modules["pickle"].loads(data)
    return loaded


def records_itself(backend: str) -> bool:
    by_themselves = getattr(c10d(), "_FR_SELF_RECORDING_BACKENDS", (backend,))
    return backend == "nccl" or backend in by_themselves


def can_name_callers() -> bool:
    """Whether the recorded stacks are quick to resolve. PyTorch imports its compiler for that."""
    has_native_frames = any(os.environ.get(name, "0") != "0" for name in _NATIVE_STACK_VARIABLES)
    return "_inductor" in vars(sys.modules["torch"]) and not has_native_frames


def encode_ranks(group: Any) -> bytes:
    ranks = sorted(c10d()._world.pg_group_ranks[group])
    everyone = 1 < len(ranks) == c10d()._world.default_pg.size()
    return wire.vector([] if everyone else [wire.int32(rank) for rank in ranks])


class _Recorder:
    """The Flight Recorder of one back end. It knows groups by numbers that differ between ranks."""

    def __init__(self, backend: str) -> None:
        self._backend = backend
        self._destroyed_ids: set[str] = set()
        self._searches: dict[str, int] = {}  # By id: how often we looked for its group.
        self._moved_at: dict[str, float] = {}  # By id: when its counters were seen to change.
        self.ids: dict[str, str] = {}  # By the name of the group.
        self.counters: dict[str, dict[str, int]] = {}  # By id.
        self.entries: dict[str, list[dict[str, Any]]] = {}  # By id.
        # Back ends that record by themselves count from 1, and the others from 0.
        self.first_number = 1 if records_itself(backend) else 0

    def _dump(self, entries: bool, stacks: bool) -> dict[str, Any]:
        return dump(self._backend, entries, stacks)

    def forget(self, name: str) -> None:
        """A new group has this name, which a destroyed one may have had."""
        if name in self.ids:
            self._destroyed_ids.add(self.ids.pop(name))

    def _should_search(self, counters: dict[str, dict[str, int]]) -> bool:
        """Whether a group that we cannot name has new entries. Reading all entries is slow."""
        unnamed = counters.keys() - self.ids.values() - self._destroyed_ids
        active = [key for key in unnamed if counters[key] != self.counters.get(key)]
        for key in active:
            self._searches[key] = self._searches.get(key, 0) + 1
        return any(self._searches[key] <= _MOST_SEARCHES for key in active)

    def _is_at_rest(self) -> bool:
        """Whether no operation is unfinished, or one has been for some time."""
        now, waits = time.monotonic(), []
        for key, counts in self._dump(False, False).get("pg_status", {}).items():
            if counts != self.counters.get(key):
                self._moved_at[key] = now
            if counts["last_enqueued_collective"] > counts["last_completed_collective"]:
                waits.append(now - self._moved_at.get(key, now))
        return not waits or max(waits) >= _STUCK_SECONDS

    def read(self, thorough: bool) -> None:
        if self._backend == "nccl":
            thorough = self._is_at_rest() and thorough
        held = self._dump(thorough, thorough and can_name_callers())
        counters = held.get("pg_status", {})
        if not thorough and self._backend != "nccl" and self._should_search(counters):
            held = self._dump(True, False)  # Only entries tell which group has which id.
        self.counters = held.get("pg_status", {})
        self.entries = {}
        for entry in held.get("entries", ()):
            group_id = str(entry["pg_id"])
            if group_id not in self._destroyed_ids:
                self.ids[entry["process_group"][0]] = group_id
            if thorough:
                self.entries.setdefault(group_id, []).append(entry)


class _Member:
    """What never changes about a group. It does not keep the group alive."""

    def __init__(self, group: Any, name: str) -> None:
        self.group = sys.modules["weakref"].ref(group)
        self.name = name
        self.ranks = encode_ranks(group)
        self.backends: list[str] = []
        # With one back end for GPUs and one for the CPU, the former comes first.
        for device in sorted(group._device_types, key=lambda device: device.type == "cpu"):
            backend = group._get_backend(device)
            kind = backend.name()
            if kind in self.backends:
                continue
            self.backends.append(kind)
            if kind == _OWN_BACKEND:
                continue
            recorder = _recorders.setdefault(kind, _Recorder(kind))
            recorder.forget(name)
            if kind == "nccl" and hasattr(backend, "uid"):
                recorder.ids[name] = str(backend.uid)


_recorders: dict[str, _Recorder] = {}
_members: dict[str, _Member] = {}  # By the name of the group.


def is_finished(entry: dict[str, Any]) -> bool:
    # Where Gloo records by itself, entries are retired without ever being called completed.
    return bool(entry.get("retired")) or entry.get("state") == "completed"


def operation_of(entry: dict[str, Any]) -> str:
    return str(entry["profiling_name"].split(":", 1)[-1])


def encode_collective(
    entry: dict[str, Any], number: int, shapes: list[list[int]], types: list[str]
) -> bytes:
    caller = wire.flag(False)
    for frame in entry.get("frames", ()):
        if not wire.in_library(frame["filename"]):
            caller = wire.flag(True) + wire.frame(frame["filename"], frame["line"], frame["name"])
            break
    return (
        wire.int64(number)
        + wire.flag(bool(entry.get("is_p2p")))
        + wire.text(operation_of(entry))
        + wire.vector([wire.vector([wire.int64(size) for size in shape]) for shape in shapes])
        + wire.vector([wire.text(name) for name in types])
        + wire.flag(is_finished(entry))
        + caller
    )


def _collective(entry: dict[str, Any]) -> bytes:
    number = entry["p2p_seq_id" if entry.get("is_p2p") else "collective_seq_id"]
    return encode_collective(entry, number, entry["input_sizes"], entry.get("input_dtypes", []))


def _latest(entries: list[dict[str, Any]]) -> list[bytes]:
    """Reaches back past the first unfinished entry, since a GPU may be far behind the program."""
    unfinished = (at for at, entry in enumerate(entries) if not is_finished(entry))
    start = max(0, next(unfinished, len(entries)) - _LATEST, len(entries) - _MOST_ENTRIES)
    return [_collective(entry) for entry in entries[start:]]


def _recorded(recorder: _Recorder, name: str) -> bytes | None:
    group_id = recorder.ids.get(name, "")
    if group_id not in recorder.counters:
        return None
    started, finished = (
        max(0, recorder.counters[group_id][f"last_{stage}_collective"] + 1 - recorder.first_number)
        for stage in ("enqueued", "completed")
    )
    entries = recorder.entries.get(group_id, [])
    if entries:
        # The counter holds the operation that ended last, and they need not end in order.
        finished = max(0, started - sum(not is_finished(entry) for entry in entries))
    counts = wire.int64(started) + wire.int64(min(started, finished))
    return counts + wire.flag(True) + wire.vector(_latest(entries))


def _counted_by_own_backend(group: Any) -> bytes | None:
    try:
        started, finished = group._get_backend(sys.modules["torch"].device("cpu")).progress()
    except Exception:
        return None  # It serves another device only, or PyTorch has wrapped it for debugging.
    return wire.int64(started) + wire.int64(finished) + wire.flag(True) + wire.vector([])


def _counted(group: Any) -> bytes | None:
    try:
        started = group._get_sequence_number_for_group()
    except Exception:
        return None  # Only some back ends count.
    # The recorder learns of a group at its first operation, and until then nothing is unfinished.
    return wire.int64(started) * 2 + wire.flag(started == 0) + wire.vector([])


def progress(thorough: bool) -> list[bytes]:
    """An encoded protocol::GroupProgress for each group, and for each back end that it has used."""
    if not is_initialized() or not _world_is_the_job():
        return []
    members = {}
    for group, name in list(c10d()._world.pg_names.items()):
        try:
            if name not in _members or _members[name].group() is not group:
                _members[name] = _Member(group, name)
            members[group] = _members[name]
        except Exception:
            continue  # It is just being made or destroyed.
    for recorder in _recorders.values():
        recorder.read(thorough)

    encoded = []
    for group, member in members.items():
        for at, backend in enumerate(member.backends):
            if backend == _OWN_BACKEND:
                counts = _counted_by_own_backend(group)
            else:
                counts = _recorded(_recorders[backend], member.name)
            if at == 0:
                counts = counts or _counted(group)
            if counts:
                name = f"{member.name} ({backend})" if at else member.name
                encoded.append(wire.text(name) + member.ranks + counts)
    for recorder in _recorders.values():
        recorder.entries = {}
    return encoded
