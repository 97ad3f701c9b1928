"""What the drift check adds to a compiled JAX training step, in processor time.

hvdrun -np 2 python -m benchmarks.jax_drift_check
"""

import argparse
import time
from collections.abc import Callable

import hvdrun.jax as hvd
import jax
import numpy as np
import optax
from hvdrun.common import drift

from benchmarks.compiled_step import initial_values

PERIOD = 128  # The steps from one comparison to the next, after the first few.
#: The widths of each model's dense layers, and the number of steps to time.
MODELS = {
    "3 layers of 64": ([64] * 4, 4000),
    "8 layers of 256": ([256] * 9, 1500),
    "40 layers of 256": ([256] * 41, 400),
}
HEADINGS = ["Model", "Step", "Added to each step", "One comparison", "In all"]


def loss(weights: list, output: jax.Array) -> jax.Array:
    for weight in weights:
        output = jax.nn.tanh(output @ weight)
    return (output**2).mean()


def compiled_step(optimizer: optax.GradientTransformation) -> Callable[[tuple, jax.Array], tuple]:
    def step(carry: tuple, batch: jax.Array) -> tuple:
        weights, state = carry
        updates, state = optimizer.update(jax.grad(loss)(weights, batch), state, weights)
        return optax.apply_updates(weights, updates), state

    return jax.jit(step, donate_argnums=0)


def seconds_of_each_step(widths: list[int], steps: int) -> np.ndarray:
    """A row for each turn: without the check, and with it. Both forms train the same buffers, and a
    coin decides which goes first, so that they meet the same state of the machine."""
    adam = optax.adam(1e-5)
    forms = [compiled_step(hvd.DistributedOptimizer(adam, drift_check=on)) for on in (False, True)]
    weights, batch = jax.device_put(initial_values(widths))
    carry = weights, adam.init(weights)
    random, seconds = np.random.default_rng(0), np.empty((steps, 2))
    for row in seconds:
        for form in random.permutation(2):
            start = time.process_time()
            carry = jax.block_until_ready(forms[form](carry, batch))
            row[form] = time.process_time() - start
    return np.asarray(hvd.allreduce(seconds))


def summary(seconds: np.ndarray) -> list[str]:
    extra = seconds[:, 1] - seconds[:, 0]
    plain, always = np.median(seconds[:, 0]), np.median(extra)
    comparison = np.median(extra[drift.is_due(np.arange(len(extra)))]) - always
    # The half-width of the median's 95% confidence interval.
    low, high = np.quantile(extra, 0.5 + np.array([-0.98, 0.98]) / len(extra) ** 0.5)
    share, margin = (always + comparison / PERIOD) / plain, (high - low) / 2 / plain
    return [
        f"{plain * 1e3:.2f} ms",
        f"{always * 1e6:.0f} µs",
        f"{comparison * 1e3:.1f} ms",
        f"{share:.1%} ± {margin:.1%}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", choices=MODELS, action="append", help="by default, all")
    models = parser.parse_args().model or MODELS
    hvd.init()
    rows = [[name, *summary(seconds_of_each_step(*MODELS[name]))] for name in models]
    if hvd.rank() == 0:
        for row in HEADINGS, ["---"] * len(HEADINGS), *rows:
            print(f"| {' | '.join(row)} |")


if __name__ == "__main__":
    main()
