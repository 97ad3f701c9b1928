"""The drift check of the Optax wrapper."""

import contextlib
import os
import re
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from tests.frameworks.suites.modes import each_mode, fw, hvd, named, without_rank_0
from tests.support.drift import error_at_the_end


def parameters(offset=0.0):
    return {
        "bias": jnp.zeros(3, "float32"),
        "dense": {"kernel": jnp.ones((9, 5), "float32") + offset},
    }


def make_step(optimizer, gives_params=True):
    def step(carry, _=None):
        params, state = carry
        grads = jax.tree.map(lambda p: jnp.full_like(p, 1 + hvd.rank()), params)
        updates, state = optimizer.update(grads, state, params if gives_params else None)
        return (optax.apply_updates(params, updates), state), None

    return step


def train(mode, step, carry, steps):
    if mode == "scan":
        return jax.block_until_ready(jax.lax.scan(step, carry, length=steps)[0])
    step = fw.MODES[mode](step)
    for _ in range(steps):
        carry, _ = step(carry)
    return jax.block_until_ready(carry)


def start(params, inner=None, gives_params=True, **options):
    optimizer = hvd.DistributedOptimizer(inner or optax.sgd(0.01), **options)
    return make_step(optimizer, gives_params), (params, optimizer.init(params))


@contextlib.contextmanager
def drifts(mode, message):
    error = hvd.ReplicaDriftError if mode == "eager" else jax.errors.JaxRuntimeError
    with named(mode), pytest.raises(error, match=re.escape(message)):
        yield
    hvd.clear_failure()


def is_last():
    return hvd.rank() == hvd.size() - 1


def case_a_forgotten_broadcast_raises_on_every_rank():
    message = (
        f"params['dense']['kernel'] on rank {hvd.size() - 1} differs from rank 0. "
        "It began between steps 0 and 16. Likely causes: initial weights"
    )
    for mode in [*fw.MODES, "scan"]:
        with drifts(mode, message):
            train(mode, *start(parameters(0.01 * is_last())), 40)


def case_eager_and_compiled_steps_are_counted_together():
    step, carry = start(parameters())
    params, state = train("xla", step, train("eager", step, carry, 20), 20)
    params["bias"] += is_last()
    with drifts("scan", "It began between steps 32 and 48"):
        train("scan", step, (params, state), 30)


@each_mode
def case_a_broadcast_after_the_first_step_is_fine(mode):
    step, carry = start(parameters(hvd.rank()))
    carry = hvd.broadcast_parameters(train(mode, step, carry, 1))
    params, _ = train(mode, step, carry, 35)
    np.testing.assert_allclose(params["dense"]["kernel"], 1 - 0.18 * (hvd.size() + 1), atol=1e-5)


@each_mode
def case_a_short_run_fails_at_the_end_unless_a_broadcast_has_followed(mode):
    step, carry = start(parameters(hvd.rank()))
    broadcast = fw.MODES[mode](hvd.broadcast_parameters)
    carry = train(mode, step, carry, 3)
    assert "params['dense']['kernel'] on rank" in error_at_the_end()
    jax.block_until_ready(broadcast(train(mode, step, carry, 2)))
    assert error_at_the_end() is None


def case_last_bits_may_differ():
    params, _ = train("xla", *start(parameters(2e-7 * hvd.rank()), optax.sgd(1e-9)), 70)
    assert len(set(hvd.allgather_object(float(params["dense"]["kernel"][0, 0])))) == hvd.size()


def case_without_params_the_state_and_the_updates_are_compared():
    own_rate = optax.sgd(0.01 * (1 + is_last()))
    own_momentum = optax.sgd(0.01, momentum=0.5 + 0.1 * is_last())
    for inner, message in (own_rate, "updates['bias']"), (own_momentum, "state[0].trace['bias']"):
        for mode in fw.MODES:
            with drifts(mode, message):
                train(mode, *start(parameters(), inner, gives_params=False), 40)


def case_adasum_keeps_a_state_on_each_rank():
    for gives_params in True, False:
        run = start(parameters(), optax.sgd(0.01, momentum=0.5), gives_params, op=hvd.Adasum)
        params, state = train("scan", *run, 40)
        assert len(set(hvd.allgather_object(float(params["bias"][0])))) == 1
        np.testing.assert_allclose(state[0].trace["bias"], 2 * (1 + hvd.rank()), rtol=1e-6)
    with drifts("scan", "params['dense']['kernel']"):
        train("scan", *start(parameters(is_last()), op=hvd.Adasum), 40)


def case_it_can_be_turned_off():
    with mock.patch.dict(os.environ, HVDRUN_DRIFT_CHECK="0"):
        by_variable = start(parameters(hvd.rank()))
    for run in by_variable, start(parameters(hvd.rank()), drift_check=False):
        kernel = train("scan", *run, 70)[0]["dense"]["kernel"]
        np.testing.assert_allclose(kernel, hvd.rank() + 1 - 0.35 * (hvd.size() + 1), atol=1e-4)


def case_only_reduced_parameters_of_members_are_compared():
    shared = optax.masked(hvd.DistributedOptimizer(optax.sgd(0.01)), {"bias": True, "dense": False})
    params = parameters(hvd.rank())
    params, _ = train("scan", make_step(shared), (params, shared.init(params)), 40)
    np.testing.assert_allclose(params["bias"], -0.2 * (hvd.size() + 1), rtol=1e-5)
    with without_rank_0() as members:
        train("scan", *start(parameters(hvd.rank() == 0), process_set=members), 40)


def case_parameters_of_another_structure_than_the_gradients_are_compared():
    optimizer = hvd.DistributedOptimizer(optax.lookahead(optax.sgd(0.01), 2, 0.5))

    def step(carry, _):
        params, state = carry
        updates, state = optimizer.update(params.fast, state, params)
        return (optax.apply_updates(params, updates), state), None

    params = optax.LookaheadParams.init_synced(parameters(is_last()))
    with drifts("scan", "params.fast['dense']['kernel']"):
        train("scan", step, (params, optimizer.init(params)), 40)


def case_ranks_whose_counts_differ_compare_together():
    """A worker that joins an elastic job has a new optimizer, as the last rank has here."""
    step, carry = start(parameters())
    carry = train("scan", step, carry, 7)
    if is_last():
        step, _ = start(parameters())
    params, state = train("scan", step, carry, 40)
    params["bias"] += is_last()
    with drifts("scan", "params['bias']"):
        train("scan", step, (params, state), 30)


def case_a_joined_rank_is_left_out():
    step, carry = start(parameters())
    carry = train("scan", step, carry, 3 if hvd.rank() == 0 else 40)
    carry = hvd.broadcast_parameters(carry, root_rank=hvd.join())
    params, _ = train("scan", step, carry, 40)
    total = hvd.size() * (hvd.size() + 1) / 2
    np.testing.assert_allclose(params["bias"], -0.01 * (80 * total - 37) / hvd.size(), rtol=1e-4)


def case_under_vmap_and_grad():
    step, (params, state) = start(parameters())

    def final_bias(offset):
        moved = {**params, "bias": params["bias"] + offset}
        return jax.lax.scan(step, (moved, state), length=40)[0][0]["bias"].sum()

    offsets = jnp.arange(2, dtype="float32")
    assert jax.vmap(jax.grad(final_bias))(offsets).tolist() == [3, 3]
    step, _ = start(params)
    with drifts("scan", "params['bias']"):
        jax.vmap(final_bias)(offsets * is_last()).block_until_ready()


def case_the_step_stays_fit_for_the_compilation_cache_and_copies_no_weights():
    """JAX neither caches nor dispatches in the background a function with a callback of its own."""
    optimizer = hvd.DistributedOptimizer(optax.sgd(0.01, momentum=0.9))
    params = parameters()
    for gives_params in True, False:
        step = jax.jit(make_step(optimizer, gives_params), donate_argnums=0)
        hlo = step.lower((params, optimizer.init(params))).compile().as_text()
        assert "hvdrun_call_python" in hlo and not re.search(r'target="\w*callback', hlo)
        assert "(%carry_0" in hlo and "copy(%carry" not in hlo, hlo
