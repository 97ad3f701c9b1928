"""Training loops made of random habits give the weights that one process gets on the whole batch.

JAX_HABITS_SEEDS=N runs N loops.
"""

import os
import random
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from tests.frameworks.suites.modes import hvd, named

STEPS = 34  # Enough for two comparisons of the drift check.
ROWS = 3

OPTIMIZERS = {
    "sgd": lambda rate: optax.sgd(rate, momentum=0.5),
    "adamw": lambda rate: optax.adamw(rate, eps=1e-3, weight_decay=0.1),
    "polyak": lambda rate: optax.polyak_sgd(0.05),
    "plateau": lambda rate: optax.chain(
        optax.sgd(rate), optax.contrib.reduce_on_plateau(0.7, patience=2)
    ),
    "line search": lambda rate: optax.chain(
        optax.sgd(1.0), optax.scale_by_backtracking_linesearch(4, max_learning_rate=0.2)
    ),
}


class Habits(NamedTuple):
    optimizer: str
    has_schedule: bool
    clipping: str | None
    accumulation: str | None
    form: str
    op: int
    has_batch_norm: bool
    has_unequal_batches: bool
    is_wrapped_twice: bool


def draw(seed):
    choose = random.Random(seed).choice
    optimizer = list(OPTIMIZERS)[seed % len(OPTIMIZERS)]
    accumulation = choose([None, "inside", "around"])
    # Eagerly, Optax compiles its loops and branches again in every step.
    is_slow_eagerly = accumulation or optimizer in ("plateau", "line search")
    flags = (choose([False, True]) for _ in range(4))
    return Habits(
        optimizer,
        next(flags),
        choose([None, "norm", "value"]),
        accumulation,
        choose(["jit", "scan"] + ["eager"] * 2 * (not is_slow_eagerly)),
        choose([hvd.Average, hvd.Sum]),
        *flags,
    )


def make_optimizer(habits, wrap):
    rate = optax.cosine_decay_schedule(0.05, STEPS) if habits.has_schedule else 0.03
    clippers = {
        None: optax.identity(),
        "norm": optax.clip_by_global_norm(0.7),
        "value": optax.clip(0.2),
    }
    inner = OPTIMIZERS[habits.optimizer](rate)
    optimizer = optax.chain(
        clippers[habits.clipping], wrap(inner) if habits.is_wrapped_twice else inner
    )
    if habits.accumulation == "around":
        return optax.MultiSteps(wrap(optimizer), 2)
    return wrap(optax.MultiSteps(optimizer, 3) if habits.accumulation else optimizer)


def train(habits, batches, divisor, wrap, moments) -> Any:
    """Each loss is a sum over samples, divided by `divisor`."""
    optimizer = make_optimizer(habits, wrap)

    def step(carry, batch):
        def loss(params):
            hidden = batch[:, :3] @ params["in"]
            if habits.has_batch_norm:
                mean, variance = moments(hidden)
                hidden = (hidden - mean) * jax.lax.rsqrt(variance + 0.1)
            return ((jnp.tanh(hidden) @ params["out"] - batch[:, 3]) ** 2).sum() / divisor

        params, state = carry
        value, grads = jax.value_and_grad(loss)(params)
        updates, state = optimizer.update(
            grads, state, params, value=value, grad=grads, value_fn=loss
        )
        return (optax.apply_updates(params, updates), state), None

    params = {"in": jnp.linspace(-1, 1, 12).reshape(3, 4), "out": jnp.linspace(0.5, -0.2, 4)}
    carry = params, optimizer.init(params)
    if habits.form == "scan":
        return jax.lax.scan(step, carry, batches)[0][0]
    step = jax.jit(step) if habits.form == "jit" else step
    for batch in batches:
        carry, _ = step(carry, batch)
    return carry[0]


def check_one_loop(seed, habits):
    rows = [ROWS + rank * habits.has_unequal_batches for rank in range(hvd.size())]
    batches = np.random.default_rng(seed).normal(size=(STEPS, sum(rows), 4))
    own = np.split(batches, np.cumsum(rows), axis=1)[hvd.rank()]
    actual = train(
        habits,
        own,
        sum(rows) / (hvd.size() if habits.op == hvd.Average else 1),
        lambda optimizer: hvd.DistributedOptimizer(optimizer, op=habits.op),
        hvd.batch_moments,
    )
    results = hvd.allgather_object(jax.tree.map(np.asarray, actual))
    if seed % hvd.size() == hvd.rank():  # The ranks take turns at being the one process.
        alone = habits._replace(form="scan")
        expected = train(
            alone, batches, sum(rows), lambda same: same, lambda x: (x.mean(0), x.var(0))
        )
        for name, value in expected.items():
            np.testing.assert_allclose(results[0][name], value, atol=1e-8, equal_nan=False)
            assert all(np.array_equal(each[name], results[0][name]) for each in results)


def case_random_loops_agree_with_one_process():
    for seed in range(int(os.environ.get("JAX_HABITS_SEEDS", "6"))):
        with named(f"seed {seed}: {draw(seed)}"):
            check_one_loop(seed, draw(seed))
