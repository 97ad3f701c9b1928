"""Horovod's API for TensorFlow, with or without XLA: `import hvdrun.tensorflow as hvd`."""

from typing import Any

from hvdrun import _keras2
from hvdrun.common.basics import *
from hvdrun.common.exceptions import ReplicaDriftError
from hvdrun.tensorflow import elastic, mpi_ops, util
from hvdrun.tensorflow._state import traced_variables
from hvdrun.tensorflow.compression import Compression
from hvdrun.tensorflow.functions import (
    BroadcastGlobalVariablesHook,
    allgather_object,
    broadcast_global_variables,
    broadcast_object,
    broadcast_object_fn,
    broadcast_variables,
)
from hvdrun.tensorflow.mesh import Mesh
from hvdrun.tensorflow.mpi_ops import (
    allgather,
    alltoall,
    broadcast,
    broadcast_,
    grouped_allgather,
    join,
    local_rank_op,
    local_size_op,
    process_set_included_op,
    rank_op,
    size_op,
)
from hvdrun.tensorflow.optimizer import DistributedOptimizer
from hvdrun.tensorflow.reductions import (
    allreduce,
    grouped_allreduce,
    grouped_reducescatter,
    reducescatter,
)
from hvdrun.tensorflow.tape import DistributedGradientTape, PartialDistributedGradientTape
from hvdrun.tensorflow.util import _executing_eagerly


def __getattr__(name: str) -> Any:
    # A script that does not use Keras need not load it, nor have it set to TensorFlow.
    if name == "SyncBatchNormalization":
        if _keras2.is_used_by_caller():
            return _keras2.part("sync_batch_norm").SyncBatchNormalization
        from hvdrun.tensorflow.sync_batch_norm import SyncBatchNormalization

        return SyncBatchNormalization
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
