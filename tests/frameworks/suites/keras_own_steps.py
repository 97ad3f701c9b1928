"""On TensorFlow, a `train_step` of the user's and SyncBatchNormalization, with unlike batches."""

import horovod.keras as hvd
import horovod.tensorflow as tf_hvd
import keras
import tensorflow as tf
from keras.optimizers import SGD

from tests.frameworks.suites.keras_models import (
    EAGER,
    XLA,
    assert_same_training,
    batches,
    fit,
    make_model,
    shard,
)

WHOLE = batches(7, 5)


class OwnStep(keras.Model):
    def __init__(self, seed, wrap_tape=lambda tape: tape):
        super().__init__()
        self.layer = keras.layers.Dense(1, kernel_initializer=keras.initializers.HeNormal(seed))
        self.wrap_tape = wrap_tape

    def call(self, x):
        return self.layer(x)

    def train_step(self, data):
        with self.wrap_tape(tf.GradientTape()) as tape:
            loss = tf.reduce_mean((self(data[0]) - data[1]) ** 2)
        variables = self.trainable_variables
        self.optimizer.apply([2 * grad for grad in tape.gradient(loss, variables)], variables)
        return {"loss": loss}


class DecoratedStep(OwnStep):
    @tf.function
    def train_step(self, data):
        return super().train_step(data)


def trained(model, is_distributed, **options):
    model.compile(hvd.DistributedOptimizer(SGD(0.1)) if is_distributed else SGD(0.1), **options)
    callbacks = [hvd.callbacks.BroadcastGlobalVariablesCallback(0)] * is_distributed
    fit(model, shard(WHOLE) if is_distributed else WHOLE, callbacks=callbacks)
    return model


def case_a_step_that_is_a_tf_function_and_builds_the_model():
    alone = trained(OwnStep(0), False, **EAGER)
    for options in (XLA, {"jit_compile": False}):
        assert_same_training(trained(DecoratedStep(hvd.rank()), True, **options), alone)


def case_a_distributed_tape_in_the_step_weights_ranks_by_their_rows():
    model = trained(OwnStep(hvd.rank(), tf_hvd.DistributedGradientTape), True, jit_compile=False)
    assert_same_training(model, trained(OwnStep(0), False, **EAGER))


def case_a_distributed_tape_before_fit_leaves_the_weighting_on():
    model, alone = make_model(hvd.DistributedOptimizer(SGD()), **EAGER), make_model(SGD(), **EAGER)
    with tf_hvd.DistributedGradientTape(tf.GradientTape()) as tape:
        output = model(WHOLE[0][0])
    tape.gradient(output, model.trainable_variables)
    fit(model, shard(WHOLE))
    fit(alone, WHOLE)
    assert_same_training(model, alone)


def case_sync_batch_normalisation():
    def normalised(layer):
        first, last = make_model(SGD()).layers
        return keras.Sequential([keras.Input([3]), first, layer, keras.layers.ELU(), last])

    alone = trained(normalised(keras.layers.BatchNormalization()), False, loss="mse", **EAGER)
    model = trained(normalised(tf_hvd.SyncBatchNormalization()), True, loss="mse", **XLA)
    assert_same_training(model, alone)
