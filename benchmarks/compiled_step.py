"""A training step under XLA beside the same step without it, on TensorFlow and JAX.

python -m benchmarks.compiled_step
"""

import argparse
import itertools
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import hvdrun.numpy as hvd
import numpy as np

from benchmarks.table import Table

#: The widths of each model's dense layers.
MODELS = {
    "3 layers of 64": [64] * 4,
    "40 layers of 256": [256] * 41,
    "4 layers of 2048": [2048] * 5,
}
BATCH, RATE = 32, 1e-3
Steps = dict[str, Callable[[], object]]


def initial_values(widths: list[int]) -> tuple[list[np.ndarray], np.ndarray]:
    """Weights that all ranks share, and this rank's batch."""
    shared, own = np.random.default_rng(0), np.random.default_rng(1 + hvd.rank())
    shapes = itertools.pairwise(widths)
    weights = [shared.standard_normal(shape, "float32") / shape[0] ** 0.5 for shape in shapes]
    return weights, own.standard_normal((BATCH, widths[0]), "float32")


def tensorflow_steps(widths: list[int]) -> Steps:
    import hvdrun.tensorflow as binding
    import tensorflow as tf

    values, batch = initial_values(widths)
    weights, batch = [tf.Variable(value) for value in values], tf.Variable(batch)

    # Training alone would set the ranks' weights apart, which the drift check notices.
    lone = [tf.Variable(value) for value in values]

    def gradients(wrap: Callable = lambda tape: tape, weights: list = weights) -> list:
        with wrap(tf.GradientTape()) as tape:
            output = batch
            for weight in weights:
                output = tf.tanh(output @ weight)
            loss = tf.reduce_mean(output**2)
        return tape.gradient(loss, weights)

    def apply(grads: list, weights: list = weights) -> None:
        for weight, grad in zip(weights, grads, strict=True):
            weight.assign_sub(RATE * grad)

    def step() -> None:
        apply(gradients(binding.DistributedGradientTape))

    graph, compiled = (tf.function(autograph=False, jit_compile=jit) for jit in (False, True))
    first_half, second_half = compiled(gradients), compiled(apply)
    return {
        "XLA": compiled(step),
        "XLA around the allreduce": graph(
            lambda: second_half(binding.grouped_allreduce(first_half()))
        ),
        "graph": graph(step),
        "eager": step,
        "XLA, no allreduce": compiled(lambda: apply(gradients(weights=lone), lone)),
    }


def jax_steps(widths: list[int]) -> Steps:
    import hvdrun.jax as binding
    import jax

    weights, batch = jax.device_put(initial_values(widths))

    def loss(weights: list, output: jax.Array) -> jax.Array:
        for weight in weights:
            output = jax.nn.tanh(output @ weight)
        return (output**2).mean()

    def apply(weights: list, grads: list) -> list:
        return [weight - RATE * grad for weight, grad in zip(weights, grads, strict=True)]

    def chain(gradients: Callable, reduce: Callable, apply: Callable) -> Callable:
        return lambda weights, batch: apply(weights, reduce(gradients(weights, batch)))

    step = chain(jax.grad(loss), binding.allreduce, apply)
    forms = {
        "XLA": jax.jit(step),
        "XLA around the allreduce": chain(
            jax.jit(jax.grad(loss)), binding.allreduce, jax.jit(apply)
        ),
        "eager": step,
        "XLA, no allreduce": jax.jit(chain(jax.grad(loss), list, apply)),
    }
    return {
        name: lambda form=form: jax.block_until_ready(form(weights, batch))
        for name, form in forms.items()
    }


def seconds_per_step(step: Callable[[], object], count: int) -> float:
    """On the slowest rank."""
    hvd.barrier()
    start = time.perf_counter()
    for _ in range(count):
        step()
    return float(hvd.allreduce((time.perf_counter() - start) / count, op=hvd.Max))


def measure(steps: Steps, seconds: float, rounds: int) -> dict[str, float]:
    """The forms take turns, so that all meet the same state of the machine."""
    counts = {}
    for name, step in steps.items():
        step()
        counts[name] = 1 + int(seconds / seconds_per_step(step, 2))
    turns = [{n: seconds_per_step(steps[n], counts[n]) for n in steps} for _ in range(rounds)]
    return {name: statistics.median(turn[name] for turn in turns) for name in steps}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--ranks", type=int, default=2, help="unless hvdrun starts this script")
    parser.add_argument("--rehearse", action="store_true", help="briefly, on the smallest model")
    args = parser.parse_args()
    if "HOROVOD_RANK" not in os.environ:
        command = [sys.executable, "-m", "benchmarks.compiled_step", *sys.argv[1:]]
        path = os.pathsep.join(
            [os.environ.get("PATH", os.defpath), str(Path(sys.executable).parent)]
        )
        return subprocess.call(
            ["hvdrun", "-np", str(args.ranks), *command], env={**os.environ, "PATH": path}
        )

    hvd.init()
    models = list(MODELS)[: 1 if args.rehearse else None]
    table = Table(f"A training step on {hvd.size()} ranks")
    for framework, make_steps in [("TensorFlow", tensorflow_steps), ("JAX", jax_steps)]:
        for model in models:
            times = measure(make_steps(MODELS[model]), *((0, 1) if args.rehearse else (0.2, 7)))
            for form, seconds in times.items():
                table.add(form, f"{framework}, {model}", seconds)
    if hvd.rank() == 0:
        print(table.markdown())
    return 0


if __name__ == "__main__":
    sys.exit(main())
