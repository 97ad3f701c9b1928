"""Keras 2's `fit`: the callbacks, uneven data and the elastic state."""

import horovod.keras as hvd
import numpy as np
import pytest
import tensorflow as tf
import tf_keras as keras
from horovod.keras.callbacks import (
    BroadcastGlobalVariablesCallback,
    LearningRateScheduleCallback,
    LearningRateWarmupCallback,
    MetricAverageCallback,
)
from hvdrun.common.exceptions import HorovodInternalError

from tests.frameworks.suites.keras2_models import (
    EAGER,
    GRAPH,
    KINDS,
    Listed,
    assert_same_training,
    fit,
    make_model,
    state_of,
    trained_alone,
)
from tests.frameworks.suites.keras_models import (
    assert_close,
    assert_same_everywhere,
    batches,
    flat,
    shard,
)

NEW, LEGACY = KINDS
# The last rank has five batches, and the others three.
UNEVEN = batches(7, 7, 7, 1, 1)


def case_each_epoch_ends_as_in_one_process():
    def run(optimizer, split, callbacks, **options):
        metrics = [keras.metrics.RootMeanSquaredError(), keras.metrics.AUC(from_logits=True)]
        model, seen = make_model(optimizer, metrics=metrics, **options), []
        first = keras.callbacks.LambdaCallback(
            on_epoch_end=lambda _, logs: seen.extend([*state_of(model), *logs.values()])
        )
        rates = LearningRateScheduleCallback(0.05, 0.5, staircase=False)
        held = Listed(split(batches(4, 1, seed=1)))
        options = {"validation_data": held, "callbacks": [first, rates, *callbacks]}
        fit(model, split([(x, np.float32(y > 0)) for x, y in UNEVEN]), epochs=2, **options)
        return [*seen, *model.evaluate(held, verbose=0, callbacks=callbacks[-1:])]

    for kind, width in [(NEW, 2), (LEGACY, 4)]:
        callbacks = [BroadcastGlobalVariablesCallback(0), MetricAverageCallback()]
        options = {"seed": hvd.rank(), "is_lazy": True, "steps_per_execution": width}
        actual = run(hvd.DistributedOptimizer(kind.SGD(1.0, 0.9)), shard, callbacks, **options)
        assert_same_everywhere(actual)
        assert_close(actual, run(kind.SGD(1.0, 0.9), list, [], **EAGER))


def case_the_broadcast_resumes_from_the_optimizer_of_the_root():
    for kind in KINDS:
        model = make_model(kind.Adam(0.05 * (1 + hvd.rank())), hvd.rank(), **EAGER)
        alone = trained_alone(kind.Adam(0.05), UNEVEN[:1])
        if hvd.rank() == 0:
            fit(model, UNEVEN[:1])
        hvd.DistributedOptimizer(model.optimizer)
        fit(model, shard(UNEVEN[:1]), callbacks=[BroadcastGlobalVariablesCallback(0)])
        fit(alone, UNEVEN[:1])
        assert_same_training(model, alone)


def case_data_that_runs_out_early_on_some_ranks():
    """Keras would end `fit` on those ranks alone. It ends inside an execution."""
    spec = (tf.TensorSpec([None, 3]), tf.TensorSpec([None, 1]))
    whole = batches(6, 6, 6, 1, 1, 1, 1, 1, 1)
    data = tf.data.Dataset.from_generator(lambda: shard(whole), output_signature=spec)
    model = make_model(hvd.DistributedOptimizer(NEW.Adam(0.05)), steps_per_execution=2)
    history = fit(model, data, steps_per_epoch=4, epochs=9, callbacks=[MetricAverageCallback()])
    assert len(history["loss"]) == 3, history
    assert_same_training(model, trained_alone(NEW.Adam(0.05), whole))

    model = make_model(hvd.DistributedOptimizer(LEGACY.Adam(0.05)))
    fit(model, data, epochs=2)
    assert_same_training(model, trained_alone(LEGACY.Adam(0.05), whole, epochs=2))


def case_a_rank_without_data_gets_the_result():
    (x, y), own = batches(2)[0], slice(2 * (hvd.rank() == hvd.size() - 1))
    for kind, options in [(NEW, GRAPH), (LEGACY, EAGER)]:
        metric = {"metrics": [keras.metrics.MeanAbsoluteError("absolute")]}  # It sorts before loss.
        model = make_model(hvd.DistributedOptimizer(kind.Adam()), hvd.rank(), **metric, **options)
        alone = make_model(kind.Adam(), metrics=["mae"], **EAGER)
        callbacks = [BroadcastGlobalVariablesCallback(0), MetricAverageCallback()]
        history = model.fit(x[own], y[own], epochs=2, verbose=0, callbacks=callbacks).history
        assert_close(history["loss"], fit(alone, [(x, y)], epochs=2)["loss"])
        assert_same_training(model, alone)
        found = model.evaluate(x[own], y[own], verbose=0, callbacks=callbacks[1:])
        assert_close(found, alone.evaluate(x, y, verbose=0))


def case_one_rank_stops_all():
    class Stop(keras.callbacks.Callback):
        def on_train_batch_end(self, batch, logs=None):
            self.model.stop_training = hvd.rank() == 0

    model = make_model(hvd.DistributedOptimizer(NEW.SGD(0.05)), **EAGER)
    assert len(fit(model, shard(UNEVEN[:3]), epochs=3, callbacks=[Stop()])["loss"]) == 1
    assert_same_everywhere(state_of(model))


def case_moving_statistics_and_a_metric_of_the_users_are_averaged():
    class Constant(keras.metrics.Metric):
        def __init__(self):
            super().__init__(name="constant")
            self.value = self.add_weight("value", initializer="zeros")

        def update_state(self, *_, **__):
            self.value.assign(0.75)

        def result(self):
            return self.value

    layer, whole = keras.layers.BatchNormalization(momentum=0.0), batches(6 * hvd.size())
    model = keras.Sequential([keras.Input([3]), layer])
    model.compile(hvd.DistributedOptimizer(NEW.SGD(0.05)), "mse", [Constant()], **EAGER)
    assert_close(fit(model, shard(whole), callbacks=[MetricAverageCallback()])["constant"], 0.75)
    assert_same_everywhere(state_of(model))
    assert_close(layer.moving_mean.numpy(), whole[0][0].mean(axis=0))


def case_local_layers_and_their_slots_stay_apart():
    for kind in KINDS:
        model = make_model(kind.SGD(0.05, 0.9), hvd.rank(), **EAGER)
        shared, local = model.layers
        optimizer = hvd.PartialDistributedOptimizer(model.optimizer, local_layers=local)
        broadcast = BroadcastGlobalVariablesCallback(0, local_variables=local.weights)
        fit(model, shard(batches(6, 6, 1)), callbacks=[broadcast])
        slots = optimizer.variables()[1:]
        assert_same_everywhere(flat([*shared.weights, *slots[:2]]))
        for variable in (local.kernel, slots[2]):
            assert len(set(np.asarray(hvd.allgather(flat([variable])[:1])))) == hvd.size()


def counting_model(optimizer, size, width=1):
    """Row i of the identity matrix gives weight i a gradient of -1."""
    layer = keras.layers.Dense(1, use_bias=False, kernel_initializer="zeros")
    model = keras.Sequential([keras.Input([size]), layer])
    model.compile(optimizer, lambda _, output: -output, steps_per_execution=width)
    return model


def case_the_rate_changes_with_each_batch_and_the_momentum_is_corrected():
    rows, size = np.eye(3, dtype="f"), hvd.size()
    for optimizer, width, callback, expected in [
        (NEW.SGD(8.0, 0.5), 3, LearningRateScheduleCallback(1, 8, staircase=False), [3, 4, 4]),
        (LEGACY.SGD(8.0, 0.5), 1, LearningRateScheduleCallback(1, 8, staircase=False), [3, 4, 4]),
        (
            NEW.SGD(8.0),
            2,
            LearningRateWarmupCallback(3, 1),
            [3 / size + i - i / size for i in (1, 2, 3)],
        ),
    ]:
        model = counting_model(optimizer, 3, width)
        model.fit(rows, rows[:, :1], 1, shuffle=False, verbose=0, callbacks=[callback])
        assert_close(flat(model.weights), expected)


def case_an_interrupted_epoch_goes_on_where_it_was_cut():
    """Keras shuffles the data, and each sample must still be used once in each epoch."""
    rows = np.eye(12, dtype="f")[hvd.rank() :: hvd.size()]
    sequence = Listed([(row[None], row[None, :1]) for row in rows])
    for kind, width, data in [(NEW, 2, (rows, rows[:, :1], 1)), (LEGACY, 1, (sequence,))]:
        model = counting_model(hvd.DistributedOptimizer(kind.SGD(1.0), op=hvd.Sum), 12, width)
        state = hvd.elastic.KerasState(model, epoch=0, batch=0)

        def lose_a_rank(batch, logs, state=state):
            if state.epoch == 1 and batch >= 2:
                raise HorovodInternalError("a rank was lost")

        callbacks = [
            keras.callbacks.LambdaCallback(on_train_batch_end=lose_a_rank),
            hvd.elastic.UpdateBatchStateCallback(state),
            hvd.elastic.UpdateEpochStateCallback(state),
            hvd.elastic.CommitStateCallback(state),
        ]
        with pytest.raises(HorovodInternalError):
            model.fit(*data, epochs=3, verbose=0, callbacks=callbacks)
        state.restore()
        assert (state.epoch, state.batch) == (1, 2)
        model.fit(*data, initial_epoch=1, epochs=3, verbose=0, callbacks=callbacks[1:])
        assert list(flat(model.weights)) == [3] * 12


def case_the_elastic_state_holds_the_slots_the_rate_and_the_loss_scale():
    for kind in KINDS:
        inner = kind.Adam(0.1 * (1 + hvd.rank()))
        optimizer = keras.mixed_precision.LossScaleOptimizer(inner, True, 2 + hvd.rank(), 1)
        model = make_model(optimizer, hvd.rank(), **EAGER)
        state = hvd.elastic.KerasState(model)
        fit(model, UNEVEN[: 1 + hvd.rank()])
        state.sync()
        committed = state_of(model)
        assert_same_everywhere(committed)
        assert_close(optimizer.learning_rate.numpy(), 0.1)
        fit(model, UNEVEN[:1])
        state.restore()
        assert (state_of(model) == committed).all()
