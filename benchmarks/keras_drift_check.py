"""What the drift check adds to a step of `Model.fit`, on the back end that KERAS_BACKEND names.

hvdrun -np 2 python -m benchmarks.keras_drift_check
"""

import statistics
import time

import hvdrun.keras as hvd
import keras
import numpy as np
from hvdrun.common import drift
from hvdrun.keras import _backend, _distribution

from benchmarks.compiled_step import BATCH, MODELS

PERIOD = 128  # The steps from one comparison to the next, after the first few.
ROUNDS, STEPS = 9, 4


class Timer(keras.callbacks.Callback):
    """Times some steps and then a comparison, in turns. Only comparisons cost anything."""

    def __init__(self, model: keras.Model) -> None:
        super().__init__()
        self.trained = model  # On JAX, reading `self.model` fetches the weights in each step.
        self.check = _distribution.distributions_of(model)[0].check
        self.steps: list[float] = []
        self.comparisons: list[float] = []

    def on_train_batch_begin(self, batch: int, logs: dict | None = None) -> None:
        self.start = time.perf_counter()

    def on_train_batch_end(self, batch: int, logs: dict) -> None:
        float(logs["loss"])
        middle = time.perf_counter()
        self.steps.append(middle - self.start)
        if batch % STEPS == STEPS - 1:
            _backend.sync_state(self.trained)
            self.check.compare()
            self.comparisons.append(time.perf_counter() - middle)


def measure(widths: list[int]) -> str:
    assert drift.is_due(PERIOD)
    keras.utils.set_random_seed(0)
    layers = [keras.layers.Dense(width, "tanh") for width in widths[1:]]
    model = keras.Sequential([keras.Input(widths[:1]), *layers])
    model.compile(hvd.DistributedOptimizer(keras.optimizers.Adam(1e-5)), "mse", jit_compile=True)
    rows = np.random.default_rng(hvd.rank()).standard_normal(
        (BATCH * ROUNDS * STEPS, widths[0]), "f"
    )
    timer = Timer(model)
    model.fit(rows, rows, BATCH, verbose=0, callbacks=[timer])
    step, comparison = statistics.median(timer.steps), statistics.median(timer.comparisons)
    return f"{step * 1e3:.1f} ms | {comparison * 1e3:.1f} ms | {comparison / PERIOD / step:.2%}"


def main() -> None:
    hvd.init()
    rows = [f"{_backend.NAME}, {model} | {measure(widths)}" for model, widths in MODELS.items()]
    if hvd.rank() == 0:
        heading = ["Model | Step | A comparison | Added to a step", " | ".join(["---"] * 4)]
        print("\n".join(f"| {row} |" for row in heading + rows))


if __name__ == "__main__":
    main()
