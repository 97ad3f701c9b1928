"""Repeated calls of a jitted function with collectives take JAX's C++ dispatch."""

import contextlib
import functools
import gc
import threading
import weakref

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax._src.interpreters import pxla

from tests.frameworks.suites.modes import check, hvd

summed = functools.partial(hvd.allreduce, op=hvd.Sum)
#: Enough for a call without a token, one with the first token, and one by the dispatcher.
CALLS = 4


@contextlib.contextmanager
def without_python_dispatch():
    """Other versions of JAX keep their Python dispatch, and the cases check only the results."""
    with pytest.MonkeyPatch.context() as patch:
        if jax.__version_info__[:2] == (0, 10):
            patch.setattr(pxla.ExecuteReplicated, "_add_tokens_to_inputs", None)
        yield


def case_all_kinds_of_arguments_and_results():
    offset = jnp.arange(3.0)

    @functools.partial(jax.jit, static_argnums=0, donate_argnames="total")
    def step(factor, unused, key, host, number, *, total):
        return {"total": total + summed(factor * host + number) + offset}, jax.random.fold_in(
            key, 1
        )

    def train(steps):
        key, expected_key, total = jax.random.key(0), jax.random.key(0), jnp.zeros(3)
        for i in range(steps):
            donated = total
            results, key = step(2, offset, key, np.full(3, i, "float32"), 1.0, total=total)
            total, expected_key = results["total"], jax.random.fold_in(expected_key, 1)
            assert donated.is_deleted() and key == expected_key
        check(total, hvd.size() * steps**2 + steps * np.arange(3.0))
        assert not total.committed

    train(CALLS)
    with without_python_dispatch():
        train(3)


def case_an_eager_call_between_steps_keeps_the_fast_dispatch():
    step = jax.jit(summed)

    def train():
        for i in range(CALLS):
            assert hvd.allreduce(step(np.float32(i))) == i * hvd.size()

    train()
    with without_python_dispatch():
        train()


def case_two_jits_of_one_function_keep_their_own_settings():
    def add(x):
        return summed(x)

    for _ in range(CALLS):
        for donated in (), (0,):
            x = jnp.ones(3) + 1
            check(jax.jit(add, donate_argnums=donated)(x), np.full(3, 2.0 * hvd.size()))
            assert x.is_deleted() == bool(donated)


def case_calls_stay_in_order_while_one_rank_computes():
    """The collectives have no names and differ in shape, so overtaking would be a mismatch."""

    @jax.jit
    def slow(rounds):
        busy = jax.lax.fori_loop(0, rounds, lambda _, x: jnp.sin(x), jnp.zeros(1000))
        return summed(busy + 1)

    quick, without_result = jax.jit(summed), jax.jit(lambda x: [summed(x)][:0])
    for turn in range(2 * CALLS):
        first = slow(2000 * (hvd.rank() == turn % hvd.size()))
        second = quick(np.ones(2, "float32"))
        without_result(np.ones(3, "float32"))
        third = summed(np.ones(4, "float32"))
        assert all((result == hvd.size()).all() for result in (first, second, third))


def case_a_failure_is_raised_and_then_cleared():
    step = jax.jit(summed)
    inputs = {size: jnp.ones(size) for size in range(1, 1 + hvd.size())}
    for x in inputs.values():
        hvd.clear_failure()
        jax.block_until_ready([step(x) for _ in range(CALLS)])
    with without_python_dispatch():
        with pytest.raises(jax.errors.JaxRuntimeError, match="shape"):
            step(inputs[1 + hvd.rank()]).block_until_ready()
        hvd.clear_failure()
        assert step(inputs[1]) == hvd.size()


def case_threads_make_named_calls_in_any_order():
    steps = {name: jax.jit(functools.partial(summed, name=name)) for name in "ab"}
    found = {}

    def train(name):
        found[name] = [int(steps[name](np.int32(i))) for i in range(CALLS)]

    threads = [threading.Thread(target=train, args=name) for name in ("ab", "ba")[hvd.rank() % 2]]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert found == {name: [i * hvd.size() for i in range(CALLS)] for name in "ab"}


def case_other_effects_still_happen():
    seen, counter = [], jax.new_ref(jnp.zeros(()))

    @jax.jit
    def reports(x):
        jax.debug.callback(lambda total: seen.append(int(total)), summed(x), ordered=True)

    @jax.jit
    def counts(x):
        counter[...] += summed(x)

    for i in range(CALLS):
        reports(i)
        counts(1.0)
    jax.effects_barrier()
    assert seen == [i * hvd.size() for i in range(CALLS)]
    assert counter[...] == CALLS * hvd.size()


def case_jax_still_checks_the_calls():
    step, deleted = jax.jit(lambda x: jnp.log(summed(x))), jnp.ones(2) + 1
    for _ in range(CALLS):
        step(deleted).block_until_ready()
    deleted.delete()
    with pytest.raises(RuntimeError, match="deleted"):
        step(deleted)
    with jax.debug_nans(True), pytest.raises(FloatingPointError, match="log"):
        step(-jnp.ones(2))


def case_operations_are_located_in_the_users_file():
    (call,) = jax.make_jaxpr(lambda x: jax.jit(summed)(x))(1.0).eqns
    assert __file__ in jax.extend.source_info_util.summarize(call.source_info)


def case_a_function_that_is_dropped_is_freed():
    client = jax.devices()[0].client

    def train():
        step = jax.jit(lambda x: summed(x) + 1)
        for _ in range(CALLS):
            step(np.float32(1)).block_until_ready()
        return weakref.ref(step)

    train()
    gc.collect()
    before = len(client.live_executables())
    dropped = train()
    gc.collect()
    assert dropped() is None and len(client.live_executables()) <= before
