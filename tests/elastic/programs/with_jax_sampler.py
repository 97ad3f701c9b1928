"""Epochs over an ElasticSampler, with an Optax optimizer. Each weight counts one sample's uses."""

import functools

import hvdrun.jax as hvd
import jax
import jax.numpy as jnp
import optax

from tests.elastic.programs import script

SAMPLES, BATCH = 44, 2
# Enough for drift checks in which the new worker's count of steps is not the survivor's.
STEPS_AFTER_THE_JOIN = 40


@functools.partial(jax.jit, static_argnums=0)
def step(optimizer, uses, opt_state, indices):
    gradient = jax.grad(lambda uses: -uses[indices].sum())(uses)
    updates, opt_state = optimizer.update(gradient, opt_state, uses)
    return optax.apply_updates(uses, updates), opt_state


@hvd.elastic.run
def train(state):
    while 1 not in state.sizes or state.sizes[-STEPS_AFTER_THE_JOIN:] != [2] * STEPS_AFTER_THE_JOIN:
        sampler.set_epoch(state.epoch)
        indices = list(sampler)
        for start in range(0, len(indices), BATCH):
            script.before_step(len(state.sizes), hvd.size())
            batch = jnp.array(indices[start : start + BATCH])
            state.uses, state.opt_state = step(state.optimizer, state.uses, state.opt_state, batch)
            sampler.record_batch(start // BATCH, BATCH)
            state.sizes.append(hvd.size())
            if len(state.sizes) % 3 == 0:
                state.commit()
        state.epoch += 1
        assert state.uses.tolist() == [state.epoch] * SAMPLES, state.uses


script.before_init()
hvd.init()
optimizer = hvd.DistributedOptimizer(optax.sgd(1.0), op=hvd.Sum)
sampler = hvd.elastic.ElasticSampler(range(SAMPLES))
uses = jnp.zeros(SAMPLES)
# The state holds the optimizer too, as it does when it holds a TrainState of Flax.
state = hvd.elastic.JaxState(
    uses=uses,
    optimizer=optimizer,
    opt_state=optimizer.init(uses),
    sampler=sampler,
    epoch=0,
    sizes=[],
)
train(state)
assert state.sampler is sampler and state.sizes[:4] == [2, 2, 2, 1] and state.epoch > 3
print("right")
