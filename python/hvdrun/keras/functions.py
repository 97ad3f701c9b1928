"""What the two Keras modules have in common."""

from collections.abc import Mapping, Sequence
from typing import Any

import keras

from hvdrun.common.operation import Average
from hvdrun.keras import _backend, _saved_settings, _wrapper
from hvdrun.keras._backend import hvd
from hvdrun.keras._settings import Settings

Compression = hvd.Compression


def reduce_value(
    value: Any, name: str | None, op: int, prescale: float, postscale: float, compression: Any
) -> Any:
    return hvd.allreduce(
        keras.ops.convert_to_tensor(value),
        name=name,
        op=op,
        prescale_factor=prescale,
        postscale_factor=postscale,
        compression=compression,
    )


def allgather(value: Any, name: str | None = None) -> Any:
    return hvd.allgather(keras.ops.convert_to_tensor(value), name=name)


def broadcast(value: Any, root_rank: int, name: str | None = None) -> Any:
    return hvd.broadcast(keras.ops.convert_to_tensor(value), root_rank, name=name)


def reducescatter(value: Any, name: str | None = None, op: int = Average) -> Any:
    return hvd.reducescatter(keras.ops.convert_to_tensor(value), name=name, op=op)


def broadcast_global_variables(root_rank: int) -> Any:
    """Only TensorFlow 1 graphs have global variables. Elsewhere, this raises RuntimeError."""
    if _backend.NAME != "tensorflow":
        raise RuntimeError("there are no global variables: use BroadcastGlobalVariablesCallback")
    return hvd.broadcast_global_variables(root_rank)


def load_model(
    filepath: Any,
    custom_optimizers: Sequence[type] | None = None,
    custom_objects: Mapping[str, Any] | None = None,
    compression: Any = Compression.none,
    legacy_opts: bool = False,
) -> Any:
    """Loads a model and makes its optimizer distributed, with the saved state and arguments."""
    if legacy_opts:
        raise ValueError("Keras 3 has no legacy optimizers: pass legacy_opts=False")
    objects = {optimizer.__name__: optimizer for optimizer in custom_optimizers or ()}
    if _backend.NAME == "tensorflow":
        objects["hvdrun>SyncBatchNormalization"] = hvd.SyncBatchNormalization
    model = keras.saving.load_model(filepath, custom_objects=objects | dict(custom_objects or {}))
    if getattr(model, "optimizer", None) is not None:
        _wrapper.distribute(
            model.optimizer, Settings(compression, **_saved_settings.read(filepath))
        )
    return model
