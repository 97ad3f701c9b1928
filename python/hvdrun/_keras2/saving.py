"""Keeps a distributed optimizer's arguments in Keras 2's three formats of saved model.

They stand beside the optimizer's class name and configuration, where Keras ignores them.
"""

import functools
import weakref
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from typing import Any

import tf_keras

from hvdrun import _keras2
from hvdrun._keras2.internals import saving_utils, serialization_lib
from hvdrun.keras import _internals, _saved_settings
from hvdrun.keras._distribution import distributions_in, optimizers_of, outermost

_KEY = "hvdrun"
_loaded: weakref.WeakKeyDictionary[Any, Mapping[str, Any]] = weakref.WeakKeyDictionary()
_made: ContextVar[list[Any] | None] = ContextVar("made", default=None)


def load_model(filepath: Any, custom_objects: dict[str, Any]) -> tuple[Any, dict[Any, Any]]:
    """The model, and the optimizers that the file describes, each with its saved settings."""
    layer = _keras2.part("sync_batch_norm").SyncBatchNormalization
    custom_objects = {layer.__name__: layer} | custom_objects  # Horovod saved it by that name.
    made: list[Any] = []
    token = _made.set(made)
    try:
        model = tf_keras.models.load_model(filepath, custom_objects=custom_objects)
    finally:
        _made.reset(token)
    # Under mixed precision, `compile` may have put a loaded optimizer into a loss scaler.
    held = [each for part in _internals.layers_of(model) for each in optimizers_of(part)]
    chosen = {}
    for optimizer in outermost([*held, *made]):
        both = (optimizer, getattr(optimizer, "inner_optimizer", optimizer))
        if any(each in made or each in _loaded for each in both):
            chosen[optimizer] = next((_loaded[each] for each in both if each in _loaded), {})
    return model, chosen


def _note_when_made(base: Any) -> None:
    """Keras makes every optimizer of a file with `from_config`."""
    original = base.from_config.__func__

    @functools.wraps(original)
    def from_config(cls: Any, *args: Any, **kwargs: Any) -> Any:
        optimizer = original(cls, *args, **kwargs)
        if (made := _made.get()) is not None:
            made.append(optimizer)
        return optimizer

    base.from_config = classmethod(from_config)


def _add_settings(entry: Any, model: Any) -> None:
    if isinstance(entry, dict) and (distributions := distributions_in(model.optimizer)):
        entry[_KEY] = _saved_settings.encode(distributions[0], model)


def _note_settings(entry: Any, optimizer: Any) -> None:
    if isinstance(entry, Mapping) and _KEY in entry and optimizer is not None:
        _loaded[optimizer] = entry[_KEY]


def _hook_legacy_formats(write: Callable[..., Any], read: Callable[..., Any]) -> tuple[Any, Any]:
    """For HDF5 and SavedModel."""

    @functools.wraps(write)
    def model_metadata(model: Any, *args: Any, **kwargs: Any) -> Any:
        metadata = write(model, *args, **kwargs)
        _add_settings(metadata.get("training_config", {}).get("optimizer_config"), model)
        return metadata

    @functools.wraps(read)
    def compile_arguments(training_config: Any, *args: Any, **kwargs: Any) -> Any:
        arguments = read(training_config, *args, **kwargs)
        _note_settings(training_config["optimizer_config"], arguments["optimizer"])
        return arguments

    return model_metadata, compile_arguments


def _hook_keras_format(write: Callable[..., Any], read: Callable[..., Any]) -> tuple[Any, Any]:
    @functools.wraps(write)
    def get_compile_config(self: Any) -> Any:
        config = write(self)
        if config and isinstance(config.get("optimizer"), str) and distributions_in(self.optimizer):
            # The model was compiled with a name, and its optimizer was wrapped afterwards.
            config["optimizer"] = serialization_lib.serialize_keras_object(self.optimizer)
        _add_settings((config or {}).get("optimizer"), self)
        return config

    @functools.wraps(read)
    def compile_from_config(self: Any, config: Any) -> None:
        read(self, config)
        _note_settings(config.get("optimizer"), getattr(self, "optimizer", None))

    return get_compile_config, compile_from_config


saving_utils.model_metadata, saving_utils.compile_args_from_training_config = _hook_legacy_formats(
    saving_utils.model_metadata, saving_utils.compile_args_from_training_config
)
tf_keras.Model.get_compile_config, tf_keras.Model.compile_from_config = _hook_keras_format(
    tf_keras.Model.get_compile_config, tf_keras.Model.compile_from_config
)
_internals.serialize_as_base(serialization_lib)
_note_when_made(tf_keras.optimizers.Optimizer)
_note_when_made(tf_keras.optimizers.legacy.Optimizer)
