"""Rarer uses of Keras 2, and habits of its programs composed at random."""

import copy
import random
import runpy

import horovod.tensorflow as tf_hvd
import horovod.tensorflow.keras as hvd
import numpy as np
import pytest
import tensorflow as tf
import tf_keras as keras
from tf_keras.mixed_precision import LossScaleOptimizer

from tests.frameworks.suites.keras2_models import (
    EAGER,
    GRAPH,
    KINDS,
    XLA,
    Listed,
    assert_same_training,
    fit,
    make_model,
    path_for,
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

WHOLE = batches(7, 6, 6, 5)
NEW, LEGACY = KINDS


def train_with_habits(seed, is_distributed):
    choice = random.Random(seed).choice
    kind = getattr(choice(KINDS), choice(["SGD", "Adam", "RMSprop", "Nadam", "Adagrad"]))
    clipping = choice([{}, {"clipnorm": 0.3}, {"global_clipnorm": 0.5}, {"clipvalue": 0.2}])
    scaling, mode, width = choice([0, 1, 2]), choice([EAGER, GRAPH, XLA]), choice([1, 2, 3])
    mode = EAGER if kind is NEW.Nadam else mode  # In a graph, Keras gives it other results.
    sizes = [choice([6, 7]) for _ in range(choice([2, 3]))] + [1] * choice([0, 1, 2])
    wrap = hvd.DistributedOptimizer if is_distributed else lambda same: same
    optimizer = kind(0.05, **clipping)
    optimizer = wrap(LossScaleOptimizer(optimizer, True, 4, 3) if scaling == 1 else optimizer)
    optimizer = LossScaleOptimizer(optimizer, True, 4, 3) if scaling == 2 else optimizer
    callbacks = [hvd.callbacks.LearningRateScheduleCallback(0.05, 0.5, staircase=choice([0, 1]))]
    if is_distributed:
        model = make_model(optimizer, hvd.rank(), True, **mode, steps_per_execution=width)
        callbacks.append(hvd.callbacks.BroadcastGlobalVariablesCallback(0))
        callbacks.append(hvd.callbacks.MetricAverageCallback())
    else:
        model = make_model(optimizer, **EAGER)
    split = shard if is_distributed else list
    options = {"validation_data": Listed(split(batches(5, 1))), "callbacks": callbacks}
    history = fit(model, split(batches(*sizes, seed=seed)), epochs=2, **options)
    return model, history["loss"] + history["val_loss"]


def check_seeds(seeds):
    for seed in seeds:
        (model, losses), (alone, expected) = (train_with_habits(seed, d) for d in (True, False))
        assert_same_training(model, alone, f"seed {seed}")
        assert_close(losses, expected, f"seed {seed}")


def case_habits_of_seeds_0_to_4():
    check_seeds(range(5))


def case_habits_of_seeds_5_to_9():
    check_seeds(range(5, 10))


def case_a_metric_of_a_layer_is_not_copied_with_the_weights():
    class Measuring(keras.layers.Layer):
        def call(self, x):
            self.add_metric(x[:, 0], name="first")
            return x

    whole = batches(7, 1, 1)
    model = keras.Sequential([keras.Input([3]), Measuring(), keras.layers.Dense(1)])
    model.compile(hvd.DistributedOptimizer(NEW.SGD()), "mse")
    callbacks = [
        hvd.callbacks.BroadcastGlobalVariablesCallback(0),
        hvd.callbacks.MetricAverageCallback(),
    ]
    expected = sum(x[:, 0].sum() for x, _ in whole) / 9
    assert_close(fit(model, shard(whole), callbacks=callbacks)["first"], expected)


def case_a_loop_with_a_tape_under_the_mixed_precision_policy():
    keras.mixed_precision.set_global_policy("mixed_float16")
    try:
        model = make_model(hvd.DistributedOptimizer(LEGACY.Adam(0.01)), hvd.rank())
    finally:
        keras.mixed_precision.set_global_policy("float32")
    optimizer = model.optimizer

    @tf.function
    def step(x, y):
        with tf_hvd.DistributedGradientTape(tf.GradientTape()) as tape:
            errors = tf.cast(model(x), tf.float32) - y
            loss = optimizer.get_scaled_loss(tf.reduce_mean(errors**2))
        grads = optimizer.get_unscaled_gradients(tape.gradient(loss, model.trainable_variables))
        optimizer.apply_gradients(zip(grads, model.trainable_variables, strict=True))

    for i, batch in enumerate(shard(batches(*[6] * 40))):
        step(*batch)
        if i == 0:
            tf_hvd.broadcast_variables(model.variables + optimizer.variables(), 0)
            before = flat(model.weights)
    assert_same_everywhere(state_of(model))
    assert (flat(model.weights) != before).all()


def case_a_registered_optimizer_is_saved_by_its_name():
    @keras.saving.register_keras_serializable("tests")
    class Own(NEW.SGD):
        pass

    model = make_model(hvd.DistributedOptimizer(Own(0.5)), **EAGER)
    for name in ("own.h5", "own.keras"):
        model.save(path_for(name))
        assert type(keras.models.load_model(path_for(name)).optimizer) is Own


def case_a_missing_private_name_is_explained():
    with pytest.MonkeyPatch.context() as patch:
        patch.delattr(keras.Model, "_validate_and_get_metrics_result")
        with pytest.raises(ImportError, match=r"tf_keras .* lacks: Model\._validate_and_get"):
            runpy.run_module("hvdrun._keras2.internals")


def case_an_optimizer_is_wrapped_in_place_again_or_as_a_template():
    for kind in KINDS:
        model, alone = (trained_alone(kind.Adam(0.05), WHOLE[:1]) for _ in range(2))
        assert hvd.DistributedOptimizer(model.optimizer, op=hvd.Sum) is model.optimizer
        assert hvd.DistributedOptimizer(model.optimizer) is model.optimizer
        fit(model, shard(WHOLE[:2]))
        fit(alone, WHOLE[:2])
        assert_same_training(model, alone)

        summing = hvd.DistributedOptimizer(kind.SGD(1.0), op=hvd.Sum)
        steps = {
            hvd.DistributedOptimizer(summing): 1,
            type(summing).from_config(summing.get_config()): hvd.size(),
            summing: hvd.size(),
        }
        assert len(steps) == 3
        if kind is LEGACY:  # Keras cannot copy a new one.
            steps[copy.deepcopy(summing)] = hvd.size()
        for optimizer, step in steps.items():
            weight = tf.Variable(0.0)
            optimizer.apply_gradients([(tf.constant(-1.0), weight)])
            assert weight.numpy() == step


def case_adasum_merges_the_updates_of_the_ranks():
    own, alone = shard(WHOLE[:2]), make_model(NEW.SGD(0.05, 0.9), **EAGER)
    for batch in own:
        before = alone.get_weights()
        alone.train_on_batch(*batch)
        pairs = zip(before, alone.get_weights(), strict=True)
        alone.set_weights([old + hvd.allreduce(new - old, op=hvd.Adasum) for old, new in pairs])
    for kind, options in [(NEW, EAGER), (LEGACY, GRAPH)]:
        model = make_model(hvd.DistributedOptimizer(kind.SGD(0.05, 0.9), op=hvd.Adasum), **options)
        fit(model, own)
        assert_close(flat(model.weights), flat(alone.weights))


def case_an_overflow_in_a_local_variable_skips_the_step_on_all():
    for kind in KINDS:
        shared, local = tf.Variable(1.0), tf.Variable(1.0)
        optimizer = hvd.DistributedOptimizer(LossScaleOptimizer(kind.SGD()))
        optimizer.register_local_var(local)
        factor = np.inf if hvd.rank() == 0 else 1.0
        optimizer.minimize(lambda s=shared, v=local, f=factor: s + v * f, [shared, local])
        assert list(flat([shared, local])) == [1, 1]


def case_gradients_accumulate_over_passes():
    alone = trained_alone(NEW.SGD(0.05, 0.9), batches(12, 12))
    for kind, options, scale in [(NEW, GRAPH, LossScaleOptimizer), (LEGACY, XLA, lambda o: o)]:
        optimizer = hvd.DistributedOptimizer(
            kind.SGD(0.05, 0.9), backward_passes_per_step=2, average_aggregated_gradients=True
        )
        model = make_model(scale(optimizer), **options)
        fit(model, shard(batches(6, 6, 6, 6)))
        assert_close(flat(model.weights), flat(alone.weights))
