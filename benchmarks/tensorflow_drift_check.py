"""What the drift check adds to a TensorFlow training step.

hvdrun -np 2 python -m benchmarks.tensorflow_drift_check
"""

import argparse
import time
from collections.abc import Callable

import hvdrun.tensorflow as hvd
import numpy as np
import tensorflow as tf
from hvdrun.common import drift

from benchmarks.compiled_step import MODELS, RATE, initial_values

Clock = Callable[[], float]
PERIOD = 128  # The steps from one comparison to the next, after the first few.
MODES: dict[str, Callable] = {
    "XLA": tf.function(autograph=False, jit_compile=True),
    "graph": tf.function(autograph=False),
    "eager": lambda step: step,
}


def timed_step(
    widths: list[int], mode: str, drift_check: bool, clock: Clock
) -> Callable[[], float]:
    values, batch = initial_values(widths)
    weights, batch = [tf.Variable(value) for value in values], tf.Variable(batch)

    @MODES[mode]
    def step() -> None:
        with hvd.DistributedGradientTape(tf.GradientTape(), drift_check=drift_check) as tape:
            output = batch
            for weight in weights:
                output = tf.tanh(output @ weight)
            loss = tf.reduce_mean(output**2)
        for weight, grad in zip(weights, tape.gradient(loss, weights), strict=True):
            weight.assign_sub(RATE * grad)

    def seconds() -> float:
        start = clock()
        step()
        return clock() - start

    return seconds


def measure(widths: list[int], mode: str, seconds: float, clock: Clock) -> str:
    """The two forms take turns at going first, and each step is set against its neighbour."""
    forms = [timed_step(widths, mode, drift_check, clock) for drift_check in (False, True)]
    rows: list[list[float]] = []
    while len(rows) <= 64 or hvd.broadcast_object(np.sum(rows[1:]) < seconds):
        for _ in range(65):
            order = 1 if len(rows) // 3 % 2 else -1
            rows.append([form() for form in forms[::order]][::order])
    times = np.array(rows)
    extra = times[:, 1] - times[:, 0]
    plain, always = np.median(times[:, 0]), np.median(extra)
    comparison = np.median(extra[drift.is_due(np.arange(len(rows)))]) - always
    share = (always + comparison / PERIOD) / plain
    # The standard error of a median, from the distance between the quartiles.
    error = 0.93 * np.subtract(*np.percentile(extra, [75, 25])) / np.sqrt(len(rows)) / plain
    return (
        f"{plain * 1e3:.2f} ms | {always * 1e6:.0f} µs | {comparison * 1e3:.1f} ms "
        f"| {share:.1%} ± {error:.1%}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seconds", type=float, default=20, help="the least time for each row")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--modes", nargs="+", choices=MODES, default=list(MODES))
    parser.add_argument("--cpu-time", action="store_true", help="steadier on a busy machine")
    args = parser.parse_args()
    clock = time.process_time if args.cpu_time else time.perf_counter
    hvd.init()

    def show(row: str) -> None:
        if hvd.rank() == 0:
            print(f"| {row} |", flush=True)

    show("Model | Step | Added to each | A comparison | In all")
    show(" | ".join(["---"] * 5))
    for model in args.models:
        for mode in args.modes:
            show(f"{model}, {mode} | {measure(MODELS[model], mode, args.seconds, clock)}")


if __name__ == "__main__":
    main()
