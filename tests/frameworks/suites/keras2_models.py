"""Small models of Keras 2. The data and the comparisons are those of Keras 3's cases."""

import gc
import os
from pathlib import Path

import horovod.keras as hvd
import numpy as np
import tf_keras as keras

from tests.frameworks.suites.keras_models import assert_close, assert_same_everywhere, flat

# The reducer searches the heap once for each model. Without the imports' objects, that is quick.
gc.freeze()

EAGER, GRAPH, XLA = {"run_eagerly": True}, {}, {"jit_compile": True}
#: The modules of the new optimizers and of the legacy ones.
KINDS = [keras.optimizers, keras.optimizers.legacy]


def make_model(optimizer, seed=0, is_lazy=False, dtype=None, **options):
    layers = [
        keras.layers.Dense(
            n,
            kernel_initializer=keras.initializers.RandomNormal(stddev=0.5, seed=1 + seed),
            name=f"to{n}",
            dtype=dtype,
        )
        for n in (2, 1)
    ]
    model = keras.Sequential(layers if is_lazy else [keras.Input([3]), *layers])
    model.compile(optimizer, "mse", **options)
    return model


class Listed(keras.utils.Sequence):
    def __init__(self, items):
        self.items = items

    def __len__(self):
        return len(self.items)

    def __getitem__(self, index):
        return self.items[index]


def fit(model, items, **options):
    data = Listed(items) if isinstance(items, list) else items
    return model.fit(data, shuffle=False, verbose=0, **options).history


def state_of(model):
    optimizer = model.optimizer
    scale = [optimizer.loss_scale] if hasattr(optimizer, "loss_scale") else []
    return np.append(flat([*model.weights, *optimizer.variables()]), scale)


def assert_same_training(model, alone, message=""):
    """The weights and the optimizer's state are those of one process, and equal on all ranks."""
    assert_same_everywhere(state_of(model))
    assert_close(state_of(model), state_of(alone), message)


def trained_alone(optimizer, items, **options):
    model = make_model(optimizer, **EAGER)
    fit(model, items, **options)
    return model


def path_for(name):
    return str(Path(os.environ["SUITE_FOLDER"], f"{hvd.rank()}{name}"))
