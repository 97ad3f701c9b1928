"""Horovod's API for `tf.keras`: `import hvdrun.tensorflow.keras as hvd`."""

from collections.abc import Sequence
from typing import Any

from hvdrun.common.basics import *
from hvdrun.common.exceptions import ReplicaDriftError
from hvdrun.common.objects import broadcast_object
from hvdrun.common.operation import Average, choose_reduction
from hvdrun.common.process_sets import ProcessSet, global_process_set
from hvdrun.keras import _wrapper
from hvdrun.keras._settings import Settings as _Settings
from hvdrun.keras.functions import (
    Compression,
    allgather,
    barrier,
    broadcast,
    broadcast_global_variables,
    join,
    load_model,
    reduce_value,
    reducescatter,
)
from hvdrun.tensorflow.keras import callbacks, elastic


def DistributedOptimizer(
    optimizer: Any,
    name: str | None = None,
    device_dense: str = "",
    device_sparse: str = "",
    compression: Any = Compression.none,
    sparse_as_dense: bool = False,
    gradient_predivide_factor: float = 1.0,
    op: int = Average,
    backward_passes_per_step: int = 1,
    average_aggregated_gradients: bool = False,
    num_groups: int = 0,
    groups: int | Sequence[Sequence[Any]] | None = None,
    process_set: ProcessSet = global_process_set,
    scale_local_gradients: bool = True,
    *,
    drift_check: bool = True,
) -> Any:
    """Makes `optimizer` reduce gradients before applying them. Returns it, with its state kept."""
    settings = _Settings(
        compression,
        sparse_as_dense,
        gradient_predivide_factor,
        op,
        backward_passes_per_step,
        average_aggregated_gradients,
        num_groups,
        groups,
        process_set,
        scale_local_gradients,
        drift_check=drift_check,
    )
    return _wrapper.distribute(optimizer, settings)


def allreduce(
    value: Any,
    name: str | None = None,
    average: bool | None = None,
    prescale_factor: float = 1.0,
    postscale_factor: float = 1.0,
    op: int | None = None,
    compression: Any = Compression.none,
) -> Any:
    """Reduces a tensor, an array or a number."""
    op = choose_reduction(average, op)
    return reduce_value(value, name, op, prescale_factor, postscale_factor, compression)
