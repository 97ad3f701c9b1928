"""Horovod's API for Keras 3 and Keras 2: `import hvdrun.keras as hvd`."""

from collections.abc import Sequence
from typing import Any

from hvdrun.common.basics import *
from hvdrun.common.exceptions import ReplicaDriftError
from hvdrun.common.layers import variables_of
from hvdrun.common.objects import broadcast_object
from hvdrun.common.operation import Average, Sum
from hvdrun.common.process_sets import ProcessSet, global_process_set
from hvdrun.keras import _wrapper, callbacks, elastic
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


def DistributedOptimizer(
    optimizer: Any,
    name: str | None = None,
    device_dense: str = "",
    device_sparse: str = "",
    compression: Any = Compression.none,
    sparse_as_dense: bool = False,
    gradient_predivide_factor: float = 1.0,
    op: int = Average,
    num_groups: int = 0,
    groups: int | Sequence[Sequence[Any]] | None = None,
    *,
    drift_check: bool = True,
) -> Any:
    """Makes `optimizer` reduce gradients before applying them. Returns it, with its state kept."""
    settings = _Settings(
        compression,
        sparse_as_dense,
        gradient_predivide_factor,
        op,
        num_groups=num_groups,
        groups=groups,
        drift_check=drift_check,
    )
    return _wrapper.distribute(optimizer, settings)


def PartialDistributedOptimizer(
    optimizer: Any,
    name: str | None = None,
    device_dense: str = "",
    device_sparse: str = "",
    compression: Any = Compression.none,
    sparse_as_dense: bool = False,
    gradient_predivide_factor: float = 1.0,
    op: int = Average,
    groups: int | Sequence[Sequence[Any]] | None = None,
    process_set: ProcessSet = global_process_set,
    local_layers: Any = None,
    scale_local_gradients: bool = True,
    *,
    drift_check: bool = True,
) -> Any:
    """`DistributedOptimizer`, except that the gradients of `local_layers` are not reduced."""
    settings = _Settings(
        compression,
        sparse_as_dense,
        gradient_predivide_factor,
        op,
        groups=groups,
        process_set=process_set,
        scale_local_gradients=scale_local_gradients,
        drift_check=drift_check,
    )
    return _wrapper.distribute(optimizer, settings, variables_of(local_layers))


def allreduce(
    value: Any,
    name: str | None = None,
    average: bool | None = True,
    prescale_factor: float = 1.0,
    postscale_factor: float = 1.0,
    op: int | None = None,
    compression: Any = Compression.none,
) -> Any:
    """Reduces a tensor, an array or a number. `op` overrides the default of `average`."""
    if op is None:
        op = Sum if average is False else Average
    elif average is False:
        raise ValueError("both op and the deprecated average were given: pass only op")
    return reduce_value(value, name, op, prescale_factor, postscale_factor, compression)
