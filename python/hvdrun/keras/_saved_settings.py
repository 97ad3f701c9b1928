"""Keeps in a saved model the arguments of a distributed optimizer that change its result.

They are an asset of the optimizer, which Keras ignores when it loads the model without hvdrun.
"""

import contextlib
import functools
import json
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import keras

from hvdrun.common import basics, process_sets
from hvdrun.common.operation import Adasum, Average, Sum
from hvdrun.common.process_sets import ProcessSet, global_process_set
from hvdrun.keras import _internals
from hvdrun.keras._backend import identity
from hvdrun.keras._distribution import Distribution, distributions_of

_FILE = "hvdrun.json"
_VERSION = 2
_OPS = {"average": Average, "sum": Sum, "adasum": Adasum}
_FIELDS = (
    "sparse_as_dense",
    "gradient_predivide_factor",
    "passes",
    "average_passes",
    "scale_local_gradients",
    "drift_check",
    "unrestored",
)

# Keras does not tell an optimizer which model it is saved with.
_models: weakref.WeakKeyDictionary[Distribution, weakref.ref[Any]] = weakref.WeakKeyDictionary()
_found: ContextVar[dict[Any, dict[str, Any]] | None] = ContextVar("found", default=None)


class _Unrestorable(Exception):
    """Its text goes on from "the optimizer was saved"."""


def encode(distribution: Distribution, model: Any) -> dict[str, Any]:
    """In JSON's types. `model` is None if it is not known."""
    settings, members = distribution.settings, distribution.settings.process_set
    saved: dict[str, Any] = {name: getattr(settings, name) for name in _FIELDS}
    saved["version"] = _VERSION
    saved["op"] = next(name for name, op in _OPS.items() if op == settings.op)
    if members.process_set_id != 0:
        saved["process_set"] = {
            "ranks": members.given_ranks or members.ranks,
            "is_member": basics.is_initialized() and members.included(),
        }
    if local := set(map(identity, distribution.local)):
        weights = _weights_of(model)
        saved["local"] = {
            "positions": [i for i, weight in enumerate(weights) if identity(weight) in local],
            "shapes": _shapes_of(weights) if weights else None,
        }
    return dict(json.loads(json.dumps(saved, default=lambda number: number.item())))


def decode(saved: Mapping[str, Any], model: Any) -> tuple[dict[str, Any], list[Any]]:
    """Arguments for `Settings`, and the local variables of the loaded model."""
    if not saved:
        return {}, []
    if (version := saved["version"]) > _VERSION:
        raise ValueError(f"a newer hvdrun saved this optimizer, in format {version}")
    arguments = {"op": _OPS[saved["op"]]} | {name: saved[name] for name in _FIELDS if name in saved}
    local = []
    try:
        if "local" in saved:
            local = _local_variables(model, **saved["local"])
        if "process_set" in saved:
            arguments["process_set"] = _process_set(**saved["process_set"])
    except _Unrestorable as error:
        arguments["unrestored"] = str(error)
    return arguments, local


def _weights_of(model: Any) -> list[Any]:
    """Keras 2 counts some metrics among the weights, and makes those in the first step."""
    if model is None or not model.built:
        return []
    measures = set(map(id, _internals.metric_variables(model)))
    return [weight for weight in model.weights if id(weight) not in measures]


def _shapes_of(weights: list[Any]) -> list[Any]:
    """TensorFlow lets a variable have a shape of unknown rank, which is false."""
    return [list(weight.shape or ()) for weight in weights]


def _local_variables(model: Any, positions: list[int], shapes: list[Any] | None) -> list[Any]:
    """Names would not do, since Keras numbers unnamed layers anew each time it makes them."""
    weights = _weights_of(model)
    if shapes is None or (positions and shapes != _shapes_of(weights)):
        raise _Unrestorable("with local variables, which cannot be found in the loaded model")
    return [weights[position] for position in positions]


def _process_set(ranks: list[int], is_member: bool) -> ProcessSet:
    members = _registered_set(ranks) if basics.is_initialized() else None
    if members is None:
        raise _Unrestorable(f"with the process set {ranks}, which this job does not have")
    if is_member and not members.included():
        # This rank may be meant to train with another set, and would train alone instead.
        raise _Unrestorable(
            f"by a member of the process set {ranks}, and rank {basics.rank()} is not one"
        )
    return members


def _registered_set(ranks: list[int]) -> ProcessSet | None:
    """In an elastic job, a set that was given to `init` may lack some of its ranks at present."""
    for given in process_sets.given_at_init():
        if list(given.given_ranks) == ranks and given.process_set_id is not None:
            return given
    if ranks == global_process_set.ranks:
        return global_process_set
    if ranks in process_sets.ids_and_ranks().values():
        return process_sets.find_or_add(ProcessSet(ranks))
    return None


def write(distribution: Distribution, folder: str) -> None:
    model = _models.pop(distribution, lambda: None)()
    Path(folder, _FILE).write_text(json.dumps(encode(distribution, model)))


@contextlib.contextmanager
def reading() -> Iterator[dict[Any, dict[str, Any]]]:
    """Collects the optimizers that this thread loads, each with what `encode` gave for it.

    That is empty for an optimizer that was not distributed.
    """
    found: dict[Any, dict[str, Any]] = {}
    token = _found.set(found)
    try:
        yield found
    finally:
        _found.reset(token)


def _read(optimizer: Any, folder: str | None) -> None:
    # Keras may reach one optimizer by several paths, of which only one has the file.
    if (found := _found.get()) is not None and not found.get(optimizer):
        file = Path(folder, _FILE) if folder else None
        found[optimizer] = json.loads(file.read_text()) if file and file.exists() else {}


def _noting_model(original: Callable[..., Any]) -> Callable[..., Any]:
    """Keras asks for a model's compile configuration before it saves the optimizer's assets."""

    @functools.wraps(original)
    def get_compile_config(self: Any) -> Any:
        _models.update(dict.fromkeys(distributions_of(self), weakref.ref(self)))
        return original(self)

    return get_compile_config


keras.Model.get_compile_config = _noting_model(keras.Model.get_compile_config)
_internals.watch_loaded_optimizers(_read)
