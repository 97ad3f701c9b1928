"""Watches for the program's imports, and loads the hook's own modules without any."""

from __future__ import annotations

import os
import sys
from _frozen_importlib_external import PathFinder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any


class _Finder:
    def __init__(self) -> None:
        self.actions: dict[str, Callable[[ModuleType], None]] = {}  # By the name of the module.

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name in self.actions else None
        if spec is None or spec.loader is None:
            return None
        loader = spec.loader

        def exec_module(module: ModuleType) -> None:
            del vars(loader)["exec_module"]
            loader.exec_module(module)
            self.actions[name](module)

        vars(loader)["exec_module"] = exec_module
        return spec


_finder = _Finder()


def when_imported(name: str, action: Callable[[ModuleType], None]) -> None:
    """Calls `action` once the module's code has run, before its importer sees it."""
    if name in sys.modules:
        return action(sys.modules[name])
    _finder.actions[name] = action
    if _finder not in sys.meta_path:
        sys.meta_path.insert(sys.meta_path.index(PathFinder), _finder)


def load_own(*names: str) -> None:
    """Loads modules of this package that are not needed at start-up, for `from . import`.

    It bypasses the import system, since the program may be iterating over sys.modules meanwhile.
    """
    package = sys.modules[__package__]
    for name in names:
        if hasattr(package, name):
            continue
        path = f"{os.path.dirname(__file__)}/{name}.py"
        module = type(sys)(f"{__package__}.{name}")
        module.__package__ = __package__
        with open(path, "rb") as file:
            exec(compile(file.read(), path, "exec"), vars(module))
        setattr(package, name, module)
