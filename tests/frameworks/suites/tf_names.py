"""Horovod's names and signatures under the alias, and TensorFlow's private names."""

import inspect

import horovod.keras
import horovod.tensorflow.keras
import pytest
import tensorflow as tf
from horovod.tensorflow.util import _executing_eagerly
from tensorflow.python.ops import cond_v2

from tests.frameworks.suites.modes import hvd
from tests.frameworks.suites.private_names import assert_a_missing_name_is_explained

SCALES, DEVICES = "prescale_factor postscale_factor", "device_dense device_sparse"
SCOPED = "name ignore_name_scope process_set"
TAPE = (
    f"gradtape {DEVICES} compression sparse_as_dense op gradient_predivide_factor num_groups groups"
    " process_set"
)
OPTIMIZER = f"optimizer name {DEVICES} compression sparse_as_dense gradient_predivide_factor op"
RATE = "momentum_correction steps_per_epoch"
KERAS = {
    "allreduce": f"value name average {SCALES} op compression",
    "allgather": "value name",
    "broadcast": "value root_rank name",
    "reducescatter": "value name op",
    "broadcast_global_variables": "root_rank",
    "load_model": "filepath custom_optimizers custom_objects compression legacy_opts",
}
CALLBACKS = {
    "BroadcastGlobalVariablesCallback": "root_rank device local_variables",
    "MetricAverageCallback": "device",
    "LearningRateScheduleCallback": f"initial_lr multiplier start_epoch end_epoch staircase {RATE}",
    "LearningRateWarmupCallback": f"initial_lr warmup_epochs {RATE} verbose",
}


def check_signatures(module, expected):
    """Keyword-only parameters are additions, which no call written for Horovod can meet."""
    for name, wanted in expected.items():
        parameters = inspect.signature(getattr(module, name)).parameters.values()
        assert " ".join(p.name for p in parameters if p.kind != p.KEYWORD_ONLY) == wanted, name


def case_tensorflow():
    reduce = f"average {DEVICES} compression op {SCALES}"
    expected = {
        "allreduce": f"tensor {reduce} name process_set ignore_name_scope",
        "grouped_allreduce": f"tensors {reduce} process_set ignore_name_scope name",
        "allgather": f"tensor {SCOPED}",
        "grouped_allgather": f"tensors {SCOPED}",
        "broadcast": f"tensor root_rank {SCOPED}",
        "broadcast_": "variables root_rank name process_set",
        "alltoall": f"tensor splits {SCOPED}",
        "reducescatter": "tensor device_dense compression op name process_set ignore_name_scope "
        + SCALES,
        "grouped_reducescatter": f"tensors device_dense compression op process_set {SCALES}",
        "join": "",
        **dict.fromkeys(["size_op", "process_set_included_op"], "process_set_id name"),
        **dict.fromkeys(["rank_op", "local_rank_op", "local_size_op"], "name"),
        "broadcast_variables": "variables root_rank process_set inplace",
        "BroadcastGlobalVariablesHook": "root_rank device",
        "broadcast_object": "obj root_rank session name process_set",
        "broadcast_object_fn": "root_rank session name process_set",
        "allgather_object": "obj session name process_set",
        "SyncBatchNormalization": "fused kwargs",
        "DistributedGradientTape": f"{TAPE} scale_local_gradients drift_check",
        "PartialDistributedGradientTape": f"{TAPE} local_layers scale_local_gradients drift_check",
        "DistributedOptimizer": f"optimizer name use_locking {DEVICES} compression sparse_as_dense"
        " backward_passes_per_step op gradient_predivide_factor average_aggregated_gradients"
        " num_groups groups process_set scale_local_gradients drift_check",
    }
    check_signatures(hvd, expected)
    assert _executing_eagerly() and hvd.util._executing_eagerly is hvd._executing_eagerly
    assert hvd.mpi_ops._basics._get_process_set_ids_and_ranks() == {0: list(range(hvd.size()))}


def case_keras():
    passes = "backward_passes_per_step average_aggregated_gradients"
    whole = f"{OPTIMIZER} {passes} num_groups groups process_set scale_local_gradients"
    check_signatures(horovod.tensorflow.keras, {**KERAS, "DistributedOptimizer": whole})
    partial = f"{OPTIMIZER} groups process_set local_layers scale_local_gradients"
    optimizers = {
        "DistributedOptimizer": f"{OPTIMIZER} num_groups groups",
        "PartialDistributedOptimizer": partial,
    }
    check_signatures(horovod.keras, KERAS | optimizers)
    for module, own in [(horovod.tensorflow.keras, "save_weights_only "), (horovod.keras, "")]:
        checkpoint = {"BestModelCheckpoint": f"monitor verbose {own}mode save_freq"}
        check_signatures(module.callbacks, CALLBACKS | checkpoint)


def case_eager_calls_meet_whatever_their_names():
    assert hvd.allreduce(tf.constant(1), op=hvd.Sum, name=f"own{hvd.rank()}") == hvd.size()


def case_names_are_scoped_unless_asked_otherwise():
    def step(scope, **options):
        with tf.name_scope(scope):
            return hvd.allreduce(tf.ones(hvd.rank() + 1), name="loss", **options)

    with pytest.raises(tf.errors.FailedPreconditionError, match="hvdrun: tower/loss:"):
        tf.function(step)("tower")
    with pytest.raises(tf.errors.FailedPreconditionError, match="hvdrun: loss:"):
        tf.function(step)(f"tower{hvd.rank()}", ignore_name_scope=True)


def case_a_missing_private_name_is_explained():
    assert_a_missing_name_is_explained("hvdrun.tensorflow", cond_v2, "indexed_case", tf.__version__)
    assert_a_missing_name_is_explained("hvdrun.tensorflow", tf.Operation, "_set_attr", "Upgrade")
