"""What `hvdrun.keras` does differently for Keras 2, which is the `tf_keras` package.

One process may use both versions, so the choice is made per object. This file imports neither.
"""

import functools
import importlib
import inspect
import os
import sys
from types import FunctionType, ModuleType
from typing import Any


@functools.lru_cache(maxsize=1024)
def _is_from_keras2(kind: type) -> bool:
    return any(str(base.__module__).startswith("tf_keras.") for base in kind.__mro__)


def owns(value: Any) -> bool:
    """Whether `value` is a model, layer, optimizer or other object of Keras 2."""
    return _is_from_keras2(type(value))  # type: ignore[arg-type]


def is_in_session(model: Any) -> bool:
    """Whether it is a model of Keras 2 that was made with eager execution turned off."""
    return owns(model) and isinstance(model, part("internals").training_v1.Model)


def is_imported() -> bool:
    return sys.modules.get("tf_keras") is not None


def is_used_by_caller() -> bool:
    """Whether to use Keras 2 for a call with no Keras argument, such as `load_model(path)`.

    The calling module's imports decide. If that may mean `tf.keras`,
    TF_USE_LEGACY_KERAS decides, as it does for TensorFlow.
    """
    frame = inspect.currentframe()
    while frame and _package(frame.f_globals.get("__name__")) in ("hvdrun", "importlib"):
        frame = frame.f_back
    values = [*frame.f_globals.values(), *frame.f_locals.values()] if frame else []
    imported = set(map(_source_of, values)) & {"keras", "tensorflow", "tf_keras"}
    if imported - {"tensorflow"} == {"tf_keras"}:
        return True
    return imported != {"keras"} and os.environ.get("TF_USE_LEGACY_KERAS") in ("1", "true", "True")


def _source_of(value: Any) -> str:
    """The package that `value` comes from. It does not trigger the import of a lazy module."""
    if issubclass(type(value), ModuleType):
        return _package(ModuleType.__getattribute__(value, "__dict__").get("__name__"))
    return _package(value.__module__) if issubclass(type(value), type | FunctionType) else ""


def _package(module: Any) -> str:
    return str(module).partition(".")[0]


def part(name: str) -> Any:
    """A module of this package. They import `tf_keras`, so they are loaded when first needed."""
    return importlib.import_module(f"{__name__}.{name}")
