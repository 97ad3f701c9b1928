"""The callbacks of hvdrun.keras, on the back end that KERAS_BACKEND names."""

import horovod.keras as hvd
import keras
import numpy as np
import pytest
from horovod.keras.callbacks import (
    BroadcastGlobalVariablesCallback,
    LearningRateScheduleCallback,
    LearningRateWarmupCallback,
    MetricAverageCallback,
)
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
    flat,
    make_model,
    shard,
)

WHOLE = batches(6, 6, 6)


def case_the_broadcast_comes_before_the_first_update():
    root = hvd.size() - 1
    alone = make_model(Adam(0.05), root, **EAGER)
    fit(alone, WHOLE)
    for is_lazy, options in [(True, EAGER), (True, XLA | {"steps_per_execution": 2})]:
        model = make_model(hvd.DistributedOptimizer(Adam(0.05)), hvd.rank(), is_lazy, **options)
        fit(model, shard(WHOLE), callbacks=[BroadcastGlobalVariablesCallback(root)])
        assert_same_training(model, alone)


def case_the_broadcast_resumes_from_the_optimizer_of_the_root():
    model, alone = make_model(Adam(0.05), hvd.rank(), **EAGER), make_model(Adam(0.05), **EAGER)
    for each in (model, alone) if hvd.rank() == 0 else (alone,):
        fit(each, WHOLE)
    hvd.DistributedOptimizer(model.optimizer)
    fit(model, shard(WHOLE), callbacks=[BroadcastGlobalVariablesCallback(0)])
    fit(alone, WHOLE)
    assert_same_training(model, alone)


def case_a_broadcast_for_a_plain_optimizer_warns():
    with pytest.warns(RuntimeWarning, match="each rank will train a model of its own"):
        fit(make_model(SGD(), **EAGER), WHOLE[:1], callbacks=[BroadcastGlobalVariablesCallback(0)])


def case_local_layers_and_their_slots_stay_apart():
    """The data is uneven, so the ranks also copy the state at the end of the epoch."""
    model = make_model(SGD(0.05, momentum=0.9), hvd.rank(), **XLA)
    optimizer = hvd.PartialDistributedOptimizer(model.optimizer, local_layers=model.layers[1])
    broadcast = BroadcastGlobalVariablesCallback(0, local_variables=model.layers[1].weights)
    fit(model, shard(batches(6, 6, 1)), callbacks=[broadcast])
    assert_same_everywhere(flat([*model.layers[0].weights, *optimizer.momentums[:2]]))
    for local in (model.layers[1].kernel, optimizer.momentums[2]):
        assert len(set(keras.ops.convert_to_numpy(hvd.allgather(flat([local])[:1])))) == hvd.size()


def case_metrics_are_those_of_one_process():
    """Neither metric is a mean of the ranks' values, and some ranks have no held-out data."""

    def run(optimizer, split, callbacks):
        metrics = [keras.metrics.RootMeanSquaredError(), keras.metrics.R2Score()]
        model = make_model(optimizer, metrics=metrics, **EAGER)
        seen = []
        first = keras.callbacks.LambdaCallback(on_epoch_end=lambda _, logs: seen.append(dict(logs)))
        held = Listed(split(batches(7, 1, 1, seed=1)))
        options = {"validation_data": held, "callbacks": [first, *callbacks]}
        history = fit(model, split(batches(7, 5, 1)), **options)
        assert seen == [{name: values[0] for name, values in history.items()}]
        one = split(batches(1, seed=2))
        x, y = one[0] if one else (np.zeros((0, 3), "f"), np.zeros((0, 1), "f"))
        lone = model.evaluate(x, y, verbose=0, callbacks=callbacks, return_dict=True)["loss"]
        return [*seen[0].values(), *model.evaluate(held, verbose=0, callbacks=callbacks), lone]

    actual = run(hvd.DistributedOptimizer(SGD(0.05)), shard, [MetricAverageCallback()])
    assert len(actual) == 10
    assert_close(actual, run(SGD(0.05), list, []))


def case_other_logs_are_weighted_by_samples():
    """Only rank 0 validates, and a callback adds a number of its own."""
    model, rank = make_model(hvd.DistributedOptimizer(SGD(0.05)), **EAGER), hvd.rank()
    adding = keras.callbacks.LambdaCallback(on_epoch_end=lambda _, logs: logs.update(rank=rank))
    options = {"validation_data": WHOLE[0]} if rank == 0 else {}
    history = fit(model, batches(1 + rank), callbacks=[adding, MetricAverageCallback()], **options)
    ranks = np.arange(hvd.size())
    assert_close(history["rank"], np.average(ranks, weights=1 + ranks))
    assert_close(history["val_loss"], model.evaluate(*WHOLE[0], verbose=0))


def rates_of(callback, epochs, width, momentum=0.0):
    """Batch i of an epoch gives weight i a gradient of 1. Returns how far each moved in each."""
    layer = keras.layers.Dense(1, use_bias=False, kernel_initializer="zeros")
    model = keras.Sequential([keras.Input([3]), layer])
    model.compile(SGD(8.0, momentum), lambda _, output: output, **XLA, steps_per_execution=width)
    weights = [np.zeros(3)]
    record = keras.callbacks.LambdaCallback(
        on_epoch_end=lambda epoch, logs: weights.append(layer.kernel.numpy().ravel())
    )
    rows = np.eye(3, dtype="f")
    options = {"batch_size": 1, "epochs": epochs, "shuffle": False, "verbose": 0}
    model.fit(rows, rows[:, :1], callbacks=[callback, record], **options)
    return list(-np.diff(weights, axis=0).ravel())


def case_learning_rates_do_not_depend_on_the_steps_of_an_execution():
    size = hvd.size()
    rising = [6 / size + (6 - 6 / size) * min(batch, 6) / 6 for batch in range(1, 10)]
    for width in (1, 2):
        halving = LearningRateScheduleCallback(4, 0.5, start_epoch=1, end_epoch=3)
        assert rates_of(halving, 4, width) == list(np.repeat([8, 4, 2, 2], 3))
        linear = LearningRateScheduleCallback(3, lambda epoch: 1 + epoch, staircase=False)
        assert rates_of(linear, 2, width) == pytest.approx([3, 4, 5, 6, 7, 8], rel=1e-5)
        warmup = LearningRateWarmupCallback(6, warmup_epochs=2)
        assert rates_of(warmup, 3, width) == pytest.approx(rising, rel=1e-5)


def case_momentum_is_corrected_for_one_batch():
    """The rates are 1, 2 and 4, and the correction scales the velocity as they change."""
    for correct, expected in [(True, [1 + 1 + 1, 2 + 2, 4]), (False, [1 + 0.5 + 0.25, 2 + 1, 4])]:
        doubling = LearningRateScheduleCallback(1, 8, staircase=False, momentum_correction=correct)
        assert rates_of(doubling, 1, width=3, momentum=0.5) == pytest.approx(expected)
