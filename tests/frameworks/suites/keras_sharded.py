"""Libraries that shard variables over the ranks, on either Keras.

These follow what TensorFlow Recommenders Addons and distributed-embeddings do with Horovod.
"""

import itertools
import os
import types

import horovod.tensorflow as tf_hvd
import horovod.tensorflow.keras as hvd
import keras as keras3
import numpy as np
import pytest
import tensorflow as tf

from tests.frameworks.suites.keras_models import assert_close, assert_same_everywhere, flat

keras = tf.keras
IS_KERAS2 = os.environ.get("TF_USE_LEGACY_KERAS") == "1"


class Sharded(keras.Model):
    """Each rank has a shard of another size, which its first step creates."""

    def build(self, _):
        start = keras.initializers.Constant(1 + hvd.rank())
        self.shared = self.add_weight(name="shared", shape=[], initializer=start)
        self.shard = self.add_weight(name="shard", shape=[1 + hvd.rank()], initializer=start)
        self.keys = self.add_weight(name="keys", shape=[], initializer=start, trainable=False)
        self.shard.is_shard = self.keys.is_shard = True

    def call(self, x):
        return x * (self.shared + tf.reduce_sum(self.shard))


class ShardedWithTape(Sharded):
    def train_step(self, data):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(self(data[0]))
        tape = tf_hvd.DistributedGradientTape(tape, op=hvd.Sum, scale_local_gradients=False)
        tape.register_local_source(self.shard)
        tape.raw_gradient = tape.gradient
        tape.gradient = types.MethodType(
            lambda own, *args: own.raw_gradient(*args, use_generic_names=True), tape
        )
        variables = self.trainable_variables
        self.optimizer.apply_gradients(zip(tape.gradient(loss, variables), variables, strict=True))
        return {"loss": loss}


def late_registering_broadcast():
    callback = hvd.callbacks.BroadcastGlobalVariablesCallback(0)
    broadcast = callback.on_batch_end

    def on_batch_end(self, batch, logs=None):
        for variable in self.model.variables:
            if hasattr(variable, "is_shard"):
                self.register_local_var(variable)
        broadcast(batch, logs)

    callback.on_batch_end = types.MethodType(on_batch_end, callback)
    return callback


def check_that_shards_stay_local(model, optimizer):
    """The data is uneven, and long enough for the drift check. Every gradient is 1."""
    model.compile(optimizer, lambda _, output: output, jit_compile=False)
    steps = 33 + np.arange(hvd.size())
    ones = np.ones((steps[hvd.rank()], 1), "f")
    model.fit(ones, ones, batch_size=1, verbose=0, callbacks=[late_registering_broadcast()])
    assert_same_everywhere(flat([model.shared]))
    assert_close(flat([model.shared]), 1 - steps.sum())
    assert_close(flat([model.shard]), 1 + hvd.rank() - steps[hvd.rank()])
    assert flat([model.keys]) == 1 + hvd.rank()


def case_shards_that_a_tape_and_the_broadcast_callback_register_late():
    optimizer = hvd.DistributedOptimizer(keras.optimizers.SGD(1.0), op=hvd.Sum)
    check_that_shards_stay_local(ShardedWithTape(), optimizer)


def case_shards_that_are_registered_if_the_optimizer_is_horovods():
    kind = keras.optimizers.legacy if IS_KERAS2 else keras.optimizers
    optimizer = hvd.DistributedOptimizer(kind.SGD(1.0), op=hvd.Sum, scale_local_gradients=False)
    assert "horovod._keras" in str(optimizer)
    name, listed = ("_compute_gradients", "var_list") if IS_KERAS2 else ("apply", 1)
    method = getattr(optimizer, name)

    def registering(*args, **kwargs):
        for variable in (dict(enumerate(args)) | kwargs)[listed]:
            if hasattr(variable, "is_shard"):
                optimizer.register_local_var(variable)
        return method(*args, **kwargs)

    setattr(optimizer, name, registering)
    check_that_shards_stay_local(Sharded(), optimizer)


def case_an_elastic_sync_leaves_local_variables_and_their_slots_alone():
    kinds = [keras.optimizers, *([keras.optimizers.legacy] if IS_KERAS2 else [])]
    for kind, make_state in itertools.product(
        kinds, [hvd.elastic.KerasState, tf_hvd.elastic.TensorFlowKerasState]
    ):
        start = keras.initializers.Constant(1 + hvd.rank())
        layers = [keras.layers.Dense(1, None, False, start, name=name) for name in ("all", "own")]
        model = keras.Sequential([keras.Input([1]), *layers])
        shared, shard = model.weights
        optimizer = hvd.DistributedOptimizer(kind.SGD(1.0, 0.5), scale_local_gradients=False)
        optimizer.register_local_var(shard)
        state = make_state(model, optimizer)

        def step(size, optimizer=optimizer, weights=model.weights):
            optimizer.apply_gradients([(tf.fill([1, 1], size), weight) for weight in weights])

        step(1.0 + hvd.rank())
        state.sync()
        step(0.0)  # Only the momentum moves them.
        assert_same_everywhere(flat([shared]))
        assert_close(flat([shard]), -0.5 * (1 + hvd.rank()))


def case_a_shard_that_an_elastic_sync_has_overwritten_cannot_become_local():
    def synced(own_start):
        starts = map(keras.initializers.Constant, [1, own_start])
        layers = [keras.layers.Dense(1, None, False, start) for start in starts]
        model = keras.Sequential([keras.Input([1]), *layers])
        optimizer = hvd.DistributedOptimizer(keras.optimizers.SGD(1.0))
        hvd.elastic.KerasState(model, optimizer).sync()
        return model, optimizer

    def step(model, optimizer):
        with tf.GradientTape() as tape:
            loss = model(tf.ones([1, 1]))
        tape = tf_hvd.DistributedGradientTape(tape)
        tape.register_local_source(model.weights[1])
        grads = tape.gradient(loss, model.weights)
        optimizer.apply_gradients(zip(grads, model.weights, strict=True))

    for register in (step, lambda model, optimizer: optimizer.register_local_var(model.weights[1])):
        with pytest.raises(ValueError, match=r"kernel.* is local, but the elastic state's sync"):
            register(*synced(1 + hvd.rank()))
        register(*synced(1))  # The ranks started alike, so nothing was lost.

    # A variable that has been trained in common may become local later.
    model, optimizer = synced(1 + hvd.rank())
    optimizer.apply_gradients([(tf.ones([1, 1]), weight) for weight in model.weights])
    optimizer.register_local_var(model.weights[1])


def case_the_module_name_is_horovods_and_is_not_saved():
    first_kind = tf_hvd.DistributedOptimizer(tf.compat.v1.train.GradientDescentOptimizer(1.0))
    assert "horovod" in str(first_kind)
    scaler = keras.mixed_precision.LossScaleOptimizer
    for version, optimizer in [
        (keras3, keras3.optimizers.Adam()),
        (keras, scaler(keras.optimizers.SGD())),
    ]:
        plain = version.optimizers.serialize(optimizer)
        assert type(hvd.DistributedOptimizer(optimizer)).__module__ == "horovod._keras"
        assert version.optimizers.serialize(optimizer) == plain
