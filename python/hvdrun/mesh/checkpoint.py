"""Sharded variables on disk: a .npy file for each shard, and an index of where the shards lie.

Replacing the index is the one step that makes a save visible. All that the new index names is on
disk before that step, and the old shards are deleted only once the step itself is on disk.
"""

import contextlib
import math
import re
import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from hvdrun.common.arrays import Array
from hvdrun.common.objects import allgather_object, broadcast_object
from hvdrun.mesh import durable, index
from hvdrun.mesh.adapter import Adapter
from hvdrun.mesh.grid import Grid

# A shard or a draft of the index, with the token of the save that wrote it.
_FILE_OF_A_SAVE = re.compile(r"shard-([0-9a-f]{32})-\d+-\d+\.npy|index\.json\.([0-9a-f]{32})")


@dataclass(eq=False)
class ShardedVariable:
    """`value` is this rank's shard, as the framework's variable. `shape` is the whole array's."""

    value: Any
    layout: tuple[str | None, ...]
    shape: tuple[int, ...]


def save(grid: Grid, adapter: Adapter, path: str, variables: Mapping[str, ShardedVariable]) -> None:
    folder = Path(path)
    token = broadcast_object(uuid.uuid4().hex, name="mesh.save")
    draft = folder / f"{index.NAME}.{token}"
    own_files: list[Path] = []

    def write_shards() -> index.Entries:
        durable.make_folder(folder)
        entries: index.Entries = {}
        for number, (name, variable) in enumerate(variables.items()):
            entries[name] = {"shape": variable.shape, "shards": []}
            if not any(grid.coordinate(axis) for axis in grid.replica_axes(variable.layout)):
                own_files.append(folder / f"shard-{token}-{number}-{grid.rank}.npy")
                block = grid.block(variable.shape, variable.layout)
                array = adapter.to_numpy(variable.value)
                entries[name] |= _write_shard(own_files[-1], name, array, block)
        durable.flush_folder(folder)
        return entries

    def write_draft() -> None:
        if grid.rank == 0:
            entries = _merged(folder, everyone)
            own_files.append(draft)
            with durable.new_file(draft) as file:
                file.write(index.encode(entries))
            durable.flush_folder(folder)

    def replace_checkpoint() -> None:
        if grid.rank == 0:
            draft.replace(folder / index.NAME)
            durable.flush_folder(folder)
            for file in folder.iterdir():
                if (match := _FILE_OF_A_SAVE.fullmatch(file.name)) and token not in match.groups():
                    file.unlink(missing_ok=True)

    try:
        everyone = _together(write_shards)
        _together(write_draft)
    except (OSError, ValueError):
        # All ranks raise together, so no index will list these files. They may fill the disk.
        for file in own_files:
            with contextlib.suppress(OSError):
                file.unlink()
        raise
    _together(replace_checkpoint)


def _write_shard(path: Path, name: str, array: Array, block: tuple[slice, ...]) -> dict[str, Any]:
    if array.shape != (shape := tuple(part.stop - part.start for part in block)):
        raise ValueError(f"the shard of {name!r} has shape {array.shape}, and should have {shape}")
    with durable.new_file(path) as file:
        # Given a real file, NumPy writes through a buffer of its own, whose last error it can miss.
        np.save(SimpleNamespace(write=file.write), array, allow_pickle=False)
    shard = {"file": path.name, "start": [part.start for part in block], "shape": shape}
    return {"type": array.dtype.name, "shards": [shard]}


def _merged(folder: Path, everyone: list[index.Entries]) -> index.Entries:
    """The entries of all ranks. Raises unless they make a checkpoint that will load."""
    merged: index.Entries = {}
    for rank, entries in enumerate(everyone):
        for name, entry in entries.items():
            if not all((folder / shard["file"]).exists() for shard in entry["shards"]):
                raise OSError(f"rank {rank}'s files are not in {folder}: all hosts must share it")
            whole = merged.setdefault(name, {"shards": []})
            for key in entry.keys() - {"shards"}:
                if whole.setdefault(key, entry[key]) != entry[key]:
                    raise ValueError(
                        f"{name!r} has {key} {entry[key]} on rank {rank}, "
                        f"but {whole[key]} on a lower rank"
                    )
            whole["shards"] += entry["shards"]
    for name, whole in merged.items():
        size = sum(math.prod(shard["shape"]) for shard in whole["shards"])
        if size != math.prod(whole["shape"]) or not whole["shards"]:
            raise ValueError(
                f"the shards of {name!r} do not make up the whole array: "
                "every rank must save it, with the same layout"
            )
    return merged


def load(grid: Grid, adapter: Adapter, path: str, variables: Mapping[str, ShardedVariable]) -> None:
    folder = Path(path)
    arrays = {}

    def read_shards() -> None:
        entries = index.read(folder)
        for name, variable in variables.items():
            if name not in entries:
                raise ValueError(f"{folder} has no variable {name!r}, only {sorted(entries)}")
            entry, dtype = entries[name], adapter.to_numpy(variable.value).dtype
            if (tuple(entry["shape"]), entry["type"]) != (variable.shape, dtype.name):
                raise ValueError(
                    f"{name!r} is {entry['type']} {tuple(entry['shape'])} in {folder}, "
                    f"but the variable is {dtype.name} {variable.shape}"
                )
            block = grid.block(variable.shape, variable.layout)
            arrays[name] = _read_block(folder, name, entry["shards"], block, dtype)

    _together(read_shards)
    for name, variable in variables.items():
        variable.value = adapter.assign(variable.value, arrays[name])


def _read_block(
    folder: Path, name: str, shards: list[Any], block: tuple[slice, ...], dtype: np.dtype[Any]
) -> Array:
    result = np.empty([part.stop - part.start for part in block], dtype)
    filled = 0
    for shard in shards:
        source, target = [], []
        for part, start, length in zip(block, shard["start"], shard["shape"], strict=True):
            low, high = max(part.start, start), min(part.stop, start + length)
            if low >= high:
                break
            source.append(slice(low - start, high - start))
            target.append(slice(low - part.start, high - part.start))
        else:
            stored = np.load(folder / Path(shard["file"]).name, mmap_mode="r").view(dtype)
            result[tuple(target)] = overlap = stored[tuple(source)]
            filled += overlap.size
    if filled != result.size:
        raise ValueError(f"the shards of {name!r} in {folder} do not cover it")
    return result


def _together(work: Callable[[], Any]) -> list[Any]:
    """Every rank's result. If any rank fails, all raise, so that none is left waiting."""
    try:
        outcome = work()
    except Exception as error:
        outcome = error
    outcomes = allgather_object(outcome, name="mesh.checkpoint")
    for rank, theirs in enumerate(outcomes):
        if isinstance(theirs, Exception):
            kind = OSError if isinstance(theirs, OSError) else ValueError
            raise kind(f"on rank {rank}: {theirs}") from theirs
    return outcomes
