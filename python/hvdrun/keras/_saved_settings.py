"""Keeps in a saved model the arguments of a distributed optimizer that change its result.

They are an asset of the optimizer, which Keras ignores when it loads the model without hvdrun.
"""

import json
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hvdrun.common.operation import Adasum, Average, Sum
from hvdrun.keras._settings import Settings

_FILE = "hvdrun.json"
_VERSION = 1
_FOLDERS = ("assets/optimizer", "assets/optimizer/inner_optimizer")
_OPS = {"average": Average, "sum": Sum, "adasum": Adasum}
_FIELDS = (
    "sparse_as_dense",
    "gradient_predivide_factor",
    "passes",
    "average_passes",
    "drift_check",
)


def encode(settings: Settings) -> dict[str, Any]:
    """In JSON's types."""
    saved: dict[str, Any] = {name: getattr(settings, name) for name in _FIELDS}
    saved["version"] = _VERSION
    saved["op"] = next(name for name, op in _OPS.items() if op == settings.op)
    return dict(json.loads(json.dumps(saved, default=lambda number: number.item())))


def decode(saved: Mapping[str, Any]) -> dict[str, Any]:
    """Arguments for `Settings`."""
    if (version := saved["version"]) > _VERSION:
        raise ValueError(f"a newer hvdrun saved this optimizer, in format {version}")
    return {"op": _OPS[saved["op"]], **{name: saved[name] for name in _FIELDS}}


def write(settings: Settings, folder: str) -> None:
    Path(folder, _FILE).write_text(json.dumps(encode(settings)))


def read(filepath: Any) -> dict[str, Any]:
    """Arguments for `Settings`. There are none if the optimizer was not distributed."""
    if not zipfile.is_zipfile(filepath):
        return _read_under(Path(filepath))
    with zipfile.ZipFile(filepath) as archive:
        return _read_under(zipfile.Path(archive))


def _read_under(root: Path | zipfile.Path) -> dict[str, Any]:
    for folder in _FOLDERS:
        if (file := root / folder / _FILE).exists():
            return decode(json.loads(file.read_text()))
    return {}
