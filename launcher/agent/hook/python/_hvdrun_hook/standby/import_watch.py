"""Sees when the program begins and ends an import of an installed package."""

from __future__ import annotations

import _thread
import gc
import os
import sys
from _frozen_importlib import ModuleSpec

from .record import Recorder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# Nearly all objects that an import creates stay. At Python's usual threshold, a sixth of PyTorch's
# import time goes to looking for garbage among them.
_IMPORT_THRESHOLD = 2_000_000
_MANY_OBJECTS = 50_000
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + "/"


def is_installed(path: str) -> bool:
    return "/site-packages/" in path or "/dist-packages/" in path


def is_users(spec: ModuleSpec) -> bool:
    """Whether this is a file of the user's own. Editable installs are."""
    path = spec.origin if spec.has_location else None
    return path is not None and not is_installed(path) and not path.startswith(_STANDARD_LIBRARY)


def find_spec_after(finder: Any, name: str, path: Any, target: Any) -> ModuleSpec | None:
    """What the import system would find without `finder`."""
    for other in sys.meta_path[sys.meta_path.index(finder) + 1 :]:
        if not hasattr(other, "find_spec"):
            return None
        if (spec := other.find_spec(name, path, target)) is not None:
            return spec
    return None


def _is_import_statement() -> bool:
    """False for importlib.import_module. Call it from the setter below."""
    frame = sys._getframe(3)
    while frame.f_back and frame.f_code.co_filename.startswith("<frozen importlib"):
        frame = frame.f_back
    return frame.f_code.co_name != "import_module"


class _WatchedSpec(ModuleSpec):
    """The import system sets `_initializing` around the run of a module's code.

    A wrapped loader would tell the same, but would show in tracebacks and shift warnings.
    """

    _watch: ImportWatch

    @property
    def _initializing(self) -> bool:
        return self.__dict__.get("_initializing", False)

    @_initializing.setter
    def _initializing(self, running: bool) -> None:
        self.__dict__["_initializing"] = running
        if running:
            self._watch.begin(self)
        else:
            self._watch.end(self)
            self.__class__ = ModuleSpec  # type: ignore[assignment]


class ImportWatch:
    """A finder that finds what the others do. It ignores what packages import in turn."""

    def __init__(self, recorder: Recorder | None, eases_collector: bool) -> None:
        self._recorder = recorder
        self._eases_collector = eases_collector
        self._main_thread = (os.getpid(), _thread.get_ident())
        self._own_packages: set[str] = set()
        self._running: ModuleSpec | None = None
        self._usual_thresholds = gc.get_threshold()
        self._frozen_at_start = gc.get_freeze_count()

    def install(self) -> None:
        _WatchedSpec._watch = self
        sys.meta_path.insert(0, self)

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if not self._is_outermost() or self not in sys.meta_path:
            return None
        spec = find_spec_after(self, name, path, target)
        if spec is None or not spec.has_location or spec.origin is None:
            return spec
        package = name.partition(".")[0]
        # While Python looks for the module of `python -m`, that package is the program itself.
        if sys.argv[:1] == ["-m"] and not self._own_packages:
            self._own_packages.add(package)
        if package in self._own_packages or is_users(spec):
            if self._recorder:
                self._recorder.add_source(spec.origin)
        elif is_installed(spec.origin) and type(spec) is ModuleSpec:
            spec.__class__ = _WatchedSpec
        return spec

    def _is_outermost(self) -> bool:
        return self._running is None and self._main_thread == (os.getpid(), _thread.get_ident())

    def begin(self, spec: ModuleSpec) -> None:
        if not self._is_outermost():
            return
        self._running = spec
        if self._recorder:
            self._recorder.begin_import(spec.name, str(spec.origin), _is_import_statement())
        self._usual_thresholds = gc.get_threshold()
        if self._eases_collector and 0 < self._usual_thresholds[0] < _IMPORT_THRESHOLD:
            gc.set_threshold(_IMPORT_THRESHOLD)

    def end(self, spec: ModuleSpec) -> None:
        if spec is not self._running:
            return
        self._running = None
        if gc.get_threshold()[0] == _IMPORT_THRESHOLD:
            # This moves all objects to the oldest generation without looking at them. It would
            # also undo a gc.freeze() of the program's.
            if gc.get_count()[0] > _MANY_OBJECTS and gc.get_freeze_count() <= self._frozen_at_start:
                gc.freeze()
                gc.unfreeze()
            gc.set_threshold(self._usual_thresholds[0])
        if self._recorder:
            self._recorder.end_import(succeeded=spec.name in sys.modules)
