"""The file that says where a checkpoint's shards lie. docs/mesh.md describes its format."""

import json
from pathlib import Path
from typing import Any, TypeAlias

NAME = "index.json"
VERSION = 2

#: Each variable's shape, type and shards, by its name.
Entries: TypeAlias = dict[str, dict[str, Any]]


def encode(entries: Entries) -> bytes:
    return json.dumps({"version": VERSION, "variables": entries}).encode()


def read(folder: Path) -> Entries:
    path = folder / NAME
    try:
        index = json.loads(path.read_bytes())
    except ValueError as error:
        raise ValueError(f"{path} is damaged: {error}") from error
    # Version 1 is the entries alone, and one of its variables may be named "version".
    if isinstance(index, dict) and not isinstance(version := index.get("version", {}), dict):
        if version != VERSION:
            raise ValueError(
                f"{path} has version {version!r}, and this hvdrun reads versions 1 and {VERSION}: "
                "upgrade hvdrun"
            )
        index = index.get("variables")
    if not isinstance(index, dict) or not all(map(_is_entry, index.values())):
        raise ValueError(f"{path} is not the index of a checkpoint")
    return index


def _is_entry(entry: Any) -> bool:
    return isinstance(entry, dict) and entry.keys() >= {"shape", "type", "shards"}
