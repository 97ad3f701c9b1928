"""Composes the habits of Keras programs at random, and compares with one process.

KERAS_HABITS=START:STOP tries other seeds.
"""

import os
import random
from pathlib import Path

import horovod.keras as hvd
import keras

from tests.frameworks.suites.keras_models import (
    EAGER,
    MODES,
    Listed,
    assert_close,
    assert_same_training,
    batches,
    fit,
    make_model,
    shard,
)


def draw_habits(seed):
    choice = random.Random(seed).choice
    return {
        "seed": seed,
        "kind": choice(["SGD", "Adam", "AdamW", "RMSprop"]),
        "clipping": choice([{}, {"clipnorm": 0.3}, {"global_clipnorm": 0.5}, {"clipvalue": 0.2}]),
        "extra": choice([{}, {"use_ema": True}, {"gradient_accumulation_steps": 2}]),
        "rate": choice(["constant", "schedule", "staircase", "smooth"]),
        "scaling": choice(["none", "inside", "outside"]),
        "wraps": choice([1, 2]),
        "is_lazy": choice([False, True]),
        "mode": choice(MODES),
        "width": choice([1, 2, 3]),
        "sizes": [choice([6, 7]) for _ in range(choice([2, 3]))] + [1] * choice([0, 1, 2]),
        "reloads": choice([False, True]),
    }


def make_optimizer(habits, wrap):
    rate = (
        keras.optimizers.schedules.CosineDecay(0.05, 20) if habits["rate"] == "schedule" else 0.05
    )
    momentum = {"momentum": 0.9} if habits["kind"] == "SGD" else {}
    options = habits["clipping"] | habits["extra"] | momentum
    optimizer = getattr(keras.optimizers, habits["kind"])(rate, **options)
    if habits["scaling"] == "inside":
        optimizer = keras.optimizers.LossScaleOptimizer(optimizer, 4.0, 3)
    for _ in range(habits["wraps"]):
        optimizer = wrap(optimizer)
    if habits["scaling"] == "outside":
        optimizer = keras.optimizers.LossScaleOptimizer(optimizer, 4.0, 3)
    return optimizer


def train(habits, is_distributed):
    """Returns the model after two calls of `fit`, and the losses that they logged."""
    callbacks = []
    if habits["rate"] in ("staircase", "smooth"):
        is_staircase = habits["rate"] == "staircase"
        callbacks = [hvd.callbacks.LearningRateScheduleCallback(0.05, 0.5, staircase=is_staircase)]
    if is_distributed:
        options = habits["mode"] | {"steps_per_execution": habits["width"]}
        optimizer = make_optimizer(habits, hvd.DistributedOptimizer)
        model, split = make_model(optimizer, hvd.rank(), habits["is_lazy"], **options), shard
        callbacks.append(hvd.callbacks.BroadcastGlobalVariablesCallback(0))
        callbacks.append(hvd.callbacks.MetricAverageCallback())
    else:
        model, split = make_model(make_optimizer(habits, lambda same: same), **EAGER), list
    data = split(batches(*habits["sizes"], seed=habits["seed"]))
    options = {"validation_data": Listed(split(batches(5, 1))), "callbacks": callbacks}
    first = fit(model, data, epochs=2, **options)
    if is_distributed and habits["reloads"]:
        path = Path(os.environ["SUITE_FOLDER"], f"habits{hvd.rank()}.keras")
        model.save(path)
        model = hvd.load_model(path)
    second = fit(model, data, initial_epoch=2, epochs=3, **options)
    return model, [x for logs in (first, second) for x in logs["loss"] + logs["val_loss"]]


def check_seeds(start, stop):
    for seed in range(start, stop):
        habits = draw_habits(seed)
        (model, losses), (alone, expected) = train(habits, True), train(habits, False)
        assert_same_training(model, alone, str(habits))
        assert_close(losses, expected, str(habits))


def case_any_mix_of_habits_equals_one_process():
    check_seeds(*map(int, os.environ.get("KERAS_HABITS", "0:2").split(":")))
