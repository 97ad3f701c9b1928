"""Small Keras models, data that is shared out among the ranks, and comparisons with one process."""

import os

import horovod.keras as hvd
import keras
import numpy as np

ON_JAX = keras.backend.backend() == "jax"
ON_TORCH = keras.backend.backend() == "torch"
EAGER = {"run_eagerly": True, "jit_compile": False}
XLA = {"jit_compile": True}
MODES = [EAGER, XLA] if ON_JAX or ON_TORCH else [EAGER, XLA, {"jit_compile": False}]

if ON_TORCH:
    import torch

    # Compiling takes seconds for each model, so a job asks for it by naming a back end.
    if compiler := os.environ.get("SUITE_TORCH_COMPILER"):
        torch.compiler.set_default_backend(compiler)
        torch.compiler.config.recompile_limit = 1000
        torch.compiler.config.accumulated_recompile_limit = 1000
    else:
        XLA = MODES[1] = {"jit_compile": False}


def make_model(optimizer, seed=0, is_lazy=False, **options):
    start = keras.initializers.RandomNormal(stddev=0.5, seed=seed)
    layers = [keras.layers.Dense(n, kernel_initializer=start, name=f"to{n}") for n in (2, 1)]
    model = keras.Sequential(layers if is_lazy else [keras.Input([3]), *layers])
    model.compile(optimizer, "mse", **options)
    return model


def batches(*sizes, seed=0):
    """The batches of one process, with these numbers of samples."""
    rng = np.random.default_rng(seed)
    inputs = [rng.normal(size=(size, 3)).astype("float32") for size in sizes]
    return [(x, np.sin(x @ np.float32([[1], [-2], [3]]))) for x in inputs]


def shard(whole):
    """This rank's part of each batch. The last rank gets most, and an empty part is left out."""
    own = slice(hvd.size() - 1 - hvd.rank(), None, hvd.size())
    return [(x[own], y[own]) for x, y in whole if len(x[own])]


class Listed(keras.utils.PyDataset):
    def __init__(self, items):
        super().__init__()
        self.items = items

    def __len__(self):
        return len(self.items)

    def __getitem__(self, index):
        return self.items[index]


def fit(model, items, **options):
    data = Listed(items) if isinstance(items, list) else items
    history = model.fit(data, shuffle=False, verbose=0, **options).history
    # With `use_ema`, Keras leaves a weight and its average in one array, which JAX cannot donate.
    model.set_weights(model.get_weights())
    return history


def flat(variables):
    return np.concatenate([np.ravel(variable.numpy()) for variable in variables])


def state_of(model):
    return flat([*model.weights, *model.optimizer.variables])


def assert_same_everywhere(values):
    rows = keras.ops.convert_to_numpy(hvd.allgather(np.float32(values)[None]))
    assert (rows == rows[0]).all(), rows


def assert_close(actual, expected, message=""):
    np.testing.assert_allclose(actual, expected, rtol=2e-4, atol=2e-5, err_msg=message)


def assert_same_training(model, alone, message=""):
    """The weights and the optimizer's state are those of one process, and equal on all ranks."""
    assert_same_everywhere(state_of(model))
    assert_close(state_of(model), state_of(alone), message)
