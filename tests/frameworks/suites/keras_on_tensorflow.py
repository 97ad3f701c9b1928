"""What Keras offers only on TensorFlow: tapes, several backward passes, and its train_step."""

import horovod.keras as hvd
import horovod.tensorflow
import horovod.tensorflow.keras as tf_hvd
import keras
import numpy as np
import tensorflow as tf
from keras.optimizers import SGD, Adam, LossScaleOptimizer

from tests.frameworks.suites.keras_models import (
    EAGER,
    XLA,
    assert_close,
    assert_same_everywhere,
    batches,
    fit,
    flat,
    make_model,
    shard,
)


def case_gradients_of_a_distributed_tape_are_not_reduced_again():
    for change in (lambda grad: grad, lambda grad: tf.clip_by_value(grad, -100, 100)):
        weight = keras.Variable(0.0)
        optimizer = LossScaleOptimizer(hvd.DistributedOptimizer(SGD(1.0), op=hvd.Sum), 2.0)
        with horovod.tensorflow.DistributedGradientTape(tf.GradientTape(), op=hvd.Sum) as tape:
            loss = optimizer.scale_loss(-weight * (hvd.rank() + 1))
        optimizer.apply([change(tape.gradient(loss, weight))], [weight])
        assert weight.numpy() == sum(range(hvd.size() + 1))


def case_ranks_agree_on_the_pass_that_updates():
    """The shorter ranks' data ends one pass after an update, and the longest's at an update."""
    model = keras.Sequential([keras.Input([1]), keras.layers.Dense(1, use_bias=False)])
    model.set_weights([np.zeros((1, 1))])
    optimizer = tf_hvd.DistributedOptimizer(SGD(1.0), op=hvd.Sum, backward_passes_per_step=2)
    model.compile(optimizer, lambda _, output: -output, **EAGER)
    ones = [(np.ones((1, 1), "f"),) * 2]
    fit(model, ones * (3 if hvd.rank() else 4))
    fit(model, ones * 2)
    assert flat(model.weights) == [5 * hvd.size() + 1]


class Adversaries(keras.Model):
    """The generator's loss depends on the critic's update, as in a GAN."""

    def __init__(self, seed, wrap):
        super().__init__()
        self.generator, self.critic = (make_model(SGD(), seed + i) for i in range(2))
        self.optimizers = [wrap(Adam(0.05)), wrap(Adam(0.05))]

    def train_step(self, data):
        x, y = data
        for part, optimizer, sign in zip(
            (self.critic, self.generator), self.optimizers, (1, -1), strict=True
        ):
            with tf.GradientTape() as tape:
                loss = sign * tf.reduce_mean((self.critic(x * self.generator(x)) - y) ** 2)
            optimizer.apply(tape.gradient(loss, part.trainable_weights), part.trainable_weights)
        return {"loss": loss}


def case_a_train_step_with_two_optimizers_and_uneven_data():
    whole = batches(7, 6, 1)
    model, alone = Adversaries(hvd.rank(), hvd.DistributedOptimizer), Adversaries(0, lambda o: o)
    model.compile(**XLA)
    alone.compile(**EAGER)
    fit(
        model, shard(whole), epochs=2, callbacks=[hvd.callbacks.BroadcastGlobalVariablesCallback(0)]
    )
    fit(alone, whole, epochs=2)
    assert_same_everywhere(flat(model.weights))
    assert_close(flat(model.weights), flat(alone.weights))
