"""An elastic JAX job, whose last rank is killed while the others' kernels wait for its gradient."""

import os
import signal
import threading

import hvdrun.jax as hvd
import jax
import jax.numpy as jnp
import numpy as np

STEPS, FATAL_STEP, RATE = 6, 3, 0.25
VALUES = 1 << 18


def target(step):
    return np.random.default_rng(step).standard_normal(VALUES, np.float32)


@jax.jit
def step(weights, own_target, products):
    """The matrix products add nothing, but hold the gradient up."""
    matrix = jnp.eye(4096) * (1 + 0 * weights[0])
    matrix = jax.lax.fori_loop(0, products, lambda _, each: each @ each, matrix)
    return weights - RATE * hvd.allreduce((weights - own_target) * matrix[0, 0])


def main():
    hvd.init()
    first_size, is_victim = hvd.size(), hvd.rank() == hvd.size() - 1

    @hvd.elastic.run
    def train(state):
        while state.step < STEPS:
            dies = is_victim and state.step == FATAL_STEP
            if dies:
                threading.Timer(2, os.kill, [os.getpid(), signal.SIGKILL]).start()
            # The shifts average to zero at any number of ranks, unless a gradient is left out.
            shift = hvd.rank() - (hvd.size() - 1) / 2
            state.weights = step(state.weights, target(state.step) + shift, 10**6 * dies)
            state.step += 1
            state.commit()

    state = hvd.elastic.JaxState(weights=jnp.zeros(VALUES), step=0)
    train(state)
    expected = np.zeros(VALUES, np.float32)
    for number in range(STEPS):
        expected -= RATE * (expected - target(number))
    assert hvd.size() == first_size - 1
    np.testing.assert_allclose(state.weights, expected, atol=1e-5)
    print("the weights are those of an undisturbed run")


if __name__ == "__main__":
    main()
