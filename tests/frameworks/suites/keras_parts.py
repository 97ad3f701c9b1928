"""Losses, metrics, layers and callbacks that do not treat every row alike, or keep state."""

import horovod.keras as hvd
import keras
import numpy as np
from horovod.keras.callbacks import BroadcastGlobalVariablesCallback, MetricAverageCallback
from keras.optimizers import SGD

from tests.frameworks.suites.keras_models import (
    EAGER,
    XLA,
    assert_close,
    assert_same_everywhere,
    assert_same_training,
    batches,
    fit,
    flat,
    make_model,
    shard,
)


def case_a_masked_loss_is_that_of_all_valid_elements():
    def trained(optimizer, data):
        keras.utils.set_random_seed(0)
        table = keras.layers.Embedding(4, 4, mask_zero=True)
        model = keras.Sequential([keras.Input([3], dtype="int32"), table])
        loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
        model.compile(optimizer, loss, **XLA)
        fit(model, data)
        return model

    tokens = np.int32([[1, 2, 3], [2, 0, 0], [3, 1, 2], [1, 0, 0], [2, 3, 0]])
    whole = [(tokens, tokens)] * 2
    assert_same_training(
        trained(hvd.DistributedOptimizer(SGD(1.0)), shard(whole)), trained(SGD(1.0), whole)
    )


def case_a_mean_by_sample_weights_is_that_of_all_weights():
    def trained(optimizer, data):
        model = make_model(optimizer)
        model.compile(optimizer, keras.losses.MeanSquaredError("mean_with_sample_weight"), **EAGER)
        fit(model, [(x, y, abs(x[:, 0])) for x, y in data])
        return model

    whole = batches(7, 1)
    assert_same_training(
        trained(hvd.DistributedOptimizer(SGD(0.1)), shard(whole)), trained(SGD(0.1), whole)
    )


class Constant(keras.metrics.Metric):
    def __init__(self):
        super().__init__(name="constant")
        self.value = self.add_weight(shape=(), initializer="zeros")

    def update_state(self, *_, **__):
        self.value.assign(0.75)

    def result(self):
        return keras.ops.convert_to_tensor(self.value)


def case_a_metric_of_the_users_is_not_taken_for_a_sum():
    model = make_model(hvd.DistributedOptimizer(SGD()), metrics=[Constant()], **EAGER)
    history = fit(model, shard(batches(7)), callbacks=[MetricAverageCallback()])
    assert_close(history["constant"], [0.75])


def case_a_broadcast_reaches_a_normalisation_and_each_new_model():
    callback, whole = BroadcastGlobalVariablesCallback(0), batches(8)
    for _ in range(2):
        normalisation = keras.layers.Normalization()
        normalisation.adapt(whole[0][0] + hvd.rank())
        model = keras.Sequential([keras.Input([3]), normalisation, keras.layers.Dense(1)])
        model.compile(hvd.DistributedOptimizer(SGD()), "mse", **EAGER)
        fit(model, shard(whole), callbacks=[callback])
        assert_same_everywhere(keras.ops.convert_to_numpy(model(whole[0][0])).ravel())


def case_one_rank_may_restore_its_best_weights():
    model = make_model(hvd.DistributedOptimizer(SGD(0.05)), **EAGER)
    worst = keras.callbacks.EarlyStopping("loss", mode="max", patience=9, restore_best_weights=True)
    fit(model, shard(batches(8)), epochs=3, callbacks=[worst] if hvd.rank() == 0 else [])
    rows = np.asarray(hvd.allgather(flat(model.weights)[None]))
    assert not np.allclose(rows[0], rows[-1])
