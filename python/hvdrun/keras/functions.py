"""What the two Keras modules have in common."""

from collections.abc import Mapping, Sequence
from typing import Any

import keras

from hvdrun import _keras2
from hvdrun.common import control
from hvdrun.common.operation import Average
from hvdrun.common.process_sets import ProcessSet, global_process_set
from hvdrun.keras import _backend, _saved_settings, _wrapper
from hvdrun.keras._backend import hvd
from hvdrun.keras._distribution import (
    distributions_in,
    distributions_of,
    optimizers_of,
    outermost,
    owner_of,
)
from hvdrun.keras._settings import Settings

Compression = hvd.Compression


def _is_traced() -> bool:
    """Whether a `tf.function` is being traced, in which a call must become an op."""
    if _backend.NAME != "tensorflow":
        return False
    import tensorflow as tf

    return bool(tf.inside_function())


def _evaluated(result: Any) -> Any:
    """With eager execution turned off, Keras 2 runs the op in its session."""
    if _backend.NAME != "tensorflow" or hvd._executing_eagerly() or _is_traced():
        return result
    return _keras2.part("sessions").run(result) if _keras2.is_imported() else result


def reduce_value(
    value: Any, name: str | None, op: int, prescale: float, postscale: float, compression: Any
) -> Any:
    result = hvd.allreduce(
        keras.ops.convert_to_tensor(value),
        name=name,
        op=op,
        prescale_factor=prescale,
        postscale_factor=postscale,
        compression=compression,
    )
    return _evaluated(result)


def allgather(value: Any, name: str | None = None) -> Any:
    return _evaluated(hvd.allgather(keras.ops.convert_to_tensor(value), name=name))


def broadcast(value: Any, root_rank: int, name: str | None = None) -> Any:
    return _evaluated(hvd.broadcast(keras.ops.convert_to_tensor(value), root_rank, name=name))


def reducescatter(value: Any, name: str | None = None, op: int = Average) -> Any:
    return _evaluated(hvd.reducescatter(keras.ops.convert_to_tensor(value), name=name, op=op))


def join() -> Any:
    """Waits until every rank has joined, and returns the last to do so.

    Meanwhile this rank adds zeros to the others' allreduces.
    """
    if _backend.NAME == "tensorflow" and not _is_traced():
        return control.join()
    return hvd.join()


def barrier(process_set: ProcessSet = global_process_set) -> None:
    """Waits until every member of the set has called it."""
    if _is_traced():
        raise RuntimeError("a barrier cannot be part of a graph: call it outside the tf.function")
    getattr(hvd, "barrier", control.barrier)(process_set)


def broadcast_global_variables(root_rank: int) -> Any:
    """Only TensorFlow 1 graphs have global variables. Elsewhere, this raises RuntimeError."""
    if _backend.NAME != "tensorflow":
        raise RuntimeError("there are no global variables: use BroadcastGlobalVariablesCallback")
    return _evaluated(hvd.broadcast_global_variables(root_rank))


def load_model(
    filepath: Any,
    custom_optimizers: Sequence[type] | None = None,
    custom_objects: Mapping[str, Any] | None = None,
    compression: Any = Compression.none,
    legacy_opts: bool = False,
) -> Any:
    """Loads a model and makes its optimizers distributed, with the saved state and arguments."""
    objects = {optimizer.__name__: optimizer for optimizer in custom_optimizers or ()}
    objects |= custom_objects or {}
    if _keras2.is_used_by_caller():  # The file says whether the optimizer is a legacy one.
        model, chosen = _keras2.part("saving").load_model(filepath, objects)
    elif legacy_opts:
        raise ValueError(
            "Keras 3 has no legacy optimizers: pass legacy_opts=False, "
            "or set TF_USE_LEGACY_KERAS=1 for Keras 2"
        )
    else:
        model, chosen = _load_with_keras3(filepath, objects)
    for optimizer, saved in chosen.items():
        if saved or not distributions_in(optimizer):
            arguments, local = _saved_settings.decode(saved, owner_of(optimizer, model))
            _wrapper.distribute(optimizer, Settings(compression, **arguments), local)
    if getattr(model, "optimizer", None) is not None and not distributions_of(model):
        _wrapper.distribute(model.optimizer, Settings(compression))
    return model


def _load_with_keras3(filepath: Any, objects: dict[str, Any]) -> tuple[Any, dict[Any, Any]]:
    """The model, and the optimizers to distribute, each with its saved settings."""
    if _backend.NAME == "tensorflow":
        from hvdrun.tensorflow.sync_batch_norm import SyncBatchNormalization

        objects = {"hvdrun>SyncBatchNormalization": SyncBatchNormalization} | objects
    with _saved_settings.reading() as found:
        model = keras.saving.load_model(filepath, custom_objects=objects)
    chosen = {optimizer: saved for optimizer, saved in found.items() if saved}
    return model, chosen or {each: {} for each in outermost([*found, *optimizers_of(model)])}
