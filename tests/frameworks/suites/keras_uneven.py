"""`fit` with batches that differ in number and size between the ranks."""

import horovod.keras as hvd
import keras
import numpy as np
from hvdrun import numpy as hvd_numpy
from keras.optimizers import SGD, Adam

from tests.frameworks.suites.keras_models import (
    EAGER,
    XLA,
    Listed,
    assert_close,
    assert_same_everywhere,
    assert_same_training,
    batches,
    fit,
    make_model,
    shard,
    state_of,
)

# The last rank has five batches, and the others three.
WHOLE = batches(7, 7, 7, 1, 1)


def case_each_epoch_ends_as_in_one_process():
    def run(optimizer, split, size, **options):
        model, states = make_model(optimizer, **options), []
        callbacks = [
            keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: states.append(state_of(model))),
            hvd.callbacks.LearningRateScheduleCallback(0.05, 0.5, staircase=False),
            keras.callbacks.EarlyStopping(patience=5, restore_best_weights=True),
            *[hvd.callbacks.MetricAverageCallback()] * (size > 1),
        ]
        held = Listed(split(batches(4, 1, seed=1)))
        fit(model, split(WHOLE), epochs=3, validation_data=held, callbacks=callbacks)
        return np.concatenate([*states, state_of(model)])

    expected = run(Adam(), list, 1, **EAGER)
    for options in (EAGER, XLA | {"steps_per_execution": 2}):
        actual = run(hvd.DistributedOptimizer(Adam()), shard, hvd.size(), **options)
        assert_same_everywhere(actual)
        assert_close(actual, expected)


def case_data_of_unknown_length_ends_inside_an_execution():
    """The ranks' data ends in the execution after which the drift check is due."""
    whole = batches(*[6] * 13, 1, 1, 1, 1)
    model = make_model(hvd.DistributedOptimizer(SGD(0.05)), **XLA, steps_per_execution=4)
    fit(model, (batch for batch in shard(whole)))
    alone = make_model(SGD(0.05), **EAGER)
    fit(alone, whole)
    assert_same_training(model, alone)


def case_a_rank_without_data_gets_the_result():
    (x, y), has_data = batches(2)[0], hvd.rank() == hvd.size() - 1
    model, alone = make_model(Adam(), hvd.rank(), metrics=["mae"]), make_model(Adam(), **EAGER)
    model.test_on_batch(x, y)  # On JAX, Keras needs a batch to build the metrics from.
    hvd.DistributedOptimizer(model.optimizer)
    callbacks = [
        hvd.callbacks.BroadcastGlobalVariablesCallback(0),
        hvd.callbacks.MetricAverageCallback(),
    ]
    own = slice(2 * has_data)
    history = model.fit(x[own], y[own], epochs=2, verbose=0, callbacks=callbacks).history
    assert_close(history["loss"], fit(alone, [(x, y)], epochs=2)["loss"])
    assert_same_training(model, alone)


def case_one_rank_stops_all():
    class Stop(keras.callbacks.Callback):
        def on_train_batch_end(self, batch, logs=None):
            self.model.stop_training = hvd.rank() == 0

    model = make_model(hvd.DistributedOptimizer(SGD(0.05)), **EAGER)
    assert len(fit(model, shard(WHOLE[:3]), epochs=3, callbacks=[Stop()])["loss"]) == 1
    assert_same_everywhere(state_of(model))


def case_the_moving_statistics_of_batch_normalisation_are_equal():
    layer = keras.layers.BatchNormalization(momentum=0.0)
    model = keras.Sequential([keras.Input([3]), layer])
    model.compile(hvd.DistributedOptimizer(SGD(0.05)), "mse", **EAGER)
    whole = batches(6 * hvd.size())
    fit(model, shard(whole))
    assert_same_everywhere(state_of(model))
    assert_close(layer.moving_mean.numpy(), whole[0][0].mean(axis=0))
    fit(model, shard(WHOLE))
    assert_same_everywhere(state_of(model))


def case_a_join_of_the_program_still_works():
    """Rank 0 makes a second call of `fit`, while the others have joined."""
    model = make_model(hvd.DistributedOptimizer(SGD(0.05)), **EAGER)
    alone = make_model(SGD(0.05), **EAGER)
    fit(model, shard(WHOLE))
    fit(alone, WHOLE)
    if hvd.rank() == 0:
        for each in (model, alone):
            fit(each, WHOLE)
    assert hvd_numpy.join() == 0
    assert_close(state_of(model), state_of(alone))
