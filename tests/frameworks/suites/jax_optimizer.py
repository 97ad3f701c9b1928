"""The Optax wrapper against one process: extra arguments, nesting, and trees that differ."""

import copy
import pickle
import re

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from tests.frameworks.suites.modes import check, each_mode, fw, hvd, named

START = {"w": np.array([0.5, -1.0, 2.0]), "b": np.array(0.3)}


def shard(rank):
    random = np.random.default_rng(rank)
    return random.normal(size=(4, 3)), random.normal(1 + rank, size=4)


def loss_on(params, x, y):
    return jnp.mean(
        jnp.logaddexp(0, x @ params["w"] + params["b"] - y) ** 2 + params["w"] @ params["w"]
    )


def whole_loss(op):
    divisor = hvd.size() if op == hvd.Average else 1
    return lambda params: sum(loss_on(params, *shard(r)) for r in range(hvd.size())) / divisor


def own_loss(params):
    return loss_on(params, *shard(hvd.rank()))


def train(mode, optimizer, loss, step, steps=4):
    params = jax.tree.map(jnp.asarray, START)
    state = optimizer.init(params)

    @fw.MODES[mode]
    def advance(params, state):
        updates, state = step(optimizer, loss, params, state)
        return optax.apply_updates(params, updates), state

    for _ in range(steps):
        params, state = advance(params, state)
    return params


def assert_equals_one_process(inner, step, op=hvd.Average, mode="xla", wrapped=None, **options):
    expected = train("xla", inner, whole_loss(op), step, **options)
    actual = train(
        mode, wrapped or hvd.DistributedOptimizer(inner, op=op), own_loss, step, **options
    )
    for name in START:
        assert np.abs(expected[name] - START[name]).min() > 1e-4
        np.testing.assert_allclose(actual[name], expected[name], rtol=1e-7, atol=1e-9)


def plain(optimizer, loss, params, state):
    return optimizer.update(jax.grad(loss)(params), state, params)


def with_value(optimizer, loss, params, state):
    value, grads = jax.value_and_grad(loss)(params)
    return optimizer.update(grads, state, params, value=value)


@each_mode
def case_the_loss_is_reduced(mode):
    for op in hvd.Average, hvd.Sum:
        assert_equals_one_process(optax.polyak_sgd(), with_value, op, mode)


def refuses(mode, message, function):
    error = ValueError if mode == "eager" else jax.errors.JaxRuntimeError
    with named(message), pytest.raises(error, match=re.escape(message)):
        jax.block_until_ready(fw.MODES[mode](function)())
    hvd.clear_failure()


@each_mode
def case_an_unknown_argument_must_be_the_same_on_all_ranks(mode):
    def scale(updates, state, params=None, *, by):
        return updates * (by() if callable(by) else by), state

    inner = optax.GradientTransformationExtraArgs(lambda _: (), scale)

    def update(by):
        return hvd.DistributedOptimizer(inner, op=hvd.Sum).update(jnp.ones(1), (), by=by)[0]

    check(fw.run(mode, update, 3.0), np.full(1, 3.0 * hvd.size()))
    for by in hvd.rank(), lambda: jnp.full(1, 0.001 * hvd.rank() + 1):
        refuses(mode, "argument by differs between ranks", lambda by=by: update(by))
    check(fw.run(mode, jax.vmap(update), np.arange(2.0)), np.array([[0.0], [hvd.size()]]))
    refuses(mode, "argument by differs", lambda: jax.vmap(update)(jnp.arange(2.0) * hvd.rank()))
    ignoring = hvd.DistributedOptimizer(optax.GradientTransformation(tuple, lambda g, s, p: (g, s)))
    assert ignoring.update(1.0, (), by=hvd.rank())[0] == 1
    with pytest.raises(ValueError, match="value needs op=Average or op=Sum"):
        hvd.DistributedOptimizer(optax.polyak_sgd(), op=hvd.Max).update(1.0, (), 1.0, value=1.0)


def case_the_loss_is_not_compressed():
    optimizer = hvd.DistributedOptimizer(optax.polyak_sgd(1e9), compression=hvd.Compression.fp16)
    weight = jnp.ones(())
    update, _ = optimizer.update(weight, optimizer.init(weight), weight, value=1e5 + hvd.rank())
    np.testing.assert_allclose(update, -1e5 - (hvd.size() - 1) / 2, rtol=1e-12)


@each_mode
def case_bf16_compression_keeps_the_range(mode):
    optimizer = hvd.DistributedOptimizer(optax.identity(), compression=hvd.Compression.bf16)
    grads = np.float32([2.0**100, 2.0**-100, 1 + 2.0**-10])
    result = fw.run(mode, lambda grads: optimizer.update(grads, ())[0], grads)
    assert result.dtype == np.float32 and result.tolist() == [2.0**100, 2.0**-100, 1]
    half = np.float16([1 + 2.0**-10])
    assert fw.run(mode, lambda grads: optimizer.update(grads, ())[0], half) == half


@each_mode
def case_gradients_of_different_leaves_are_never_combined(mode):
    for op in hvd.Average, hvd.Min:
        optimizer = hvd.DistributedOptimizer(optax.identity(), op=op, drift_check=False)
        grads = {"a": None, "b": None, "ab"[hvd.rank() > 0]: jnp.ones(2)}
        message = "rank 0 has a gradient for ['a'], and rank 1 has none"
        refuses(mode, message, lambda o=optimizer, grads=grads: o.update(grads, ()))
    grads = {"a": jnp.ones(2), "b": jnp.ones(2) if hvd.rank() else None}
    with pytest.raises((hvd.HorovodInternalError, jax.errors.JaxRuntimeError), match="tensors"):
        jax.block_until_ready(fw.MODES[mode](optimizer.update)(grads, ()))
    hvd.clear_failure()


@each_mode
def case_leaves_without_a_gradient_on_any_rank_stay_so(mode):
    def update(params):
        grads = jax.grad(lambda p: (p["w"] * p["n"]).sum(), allow_int=True)(params)
        updates, _ = hvd.DistributedOptimizer(optax.identity(), op=hvd.Sum).update(
            grads, (), params
        )
        assert updates["frozen"] is None and updates["n"].dtype == jax.dtypes.float0
        return updates["w"]

    result = fw.run(mode, update, {"w": np.ones(1), "n": np.int32(2), "frozen": None})
    check(result, np.full(1, 2.0 * hvd.size()))


def case_a_second_wrapper_reduces_nothing():
    inner = optax.polyak_sgd(0.05)
    once = hvd.DistributedOptimizer(inner, op=hvd.Sum)
    for mode, middle in ("eager", once), ("xla", optax.chain(optax.identity(), once)):
        twice = hvd.DistributedOptimizer(middle, op=hvd.Sum)
        assert_equals_one_process(inner, with_value, hvd.Sum, mode, wrapped=twice)
    assert_equals_one_process(inner, with_value, hvd.Sum, wrapped=once)
    with pytest.raises(ValueError, match="wrapped twice"):
        train("eager", hvd.DistributedOptimizer(once), own_loss, with_value)


def case_adasum_merges_updates_made_from_each_ranks_own_loss():
    inner = optax.polyak_sgd()
    own, _ = with_value(inner, own_loss, START, inner.init(START))
    optimizer = hvd.DistributedOptimizer(inner, op=hvd.Adasum)
    merged, _ = with_value(optimizer, own_loss, START, inner.init(START))
    jax.tree.map(check, merged, jax.tree.map(lambda x: hvd.allreduce(x, op=hvd.Adasum), own))


def case_the_state_is_the_wrapped_optimizers_own():
    inner = optax.adam(0.1)
    saved = pickle.dumps(plain(inner, whole_loss(hvd.Average), START, inner.init(START))[1])
    optimizer = hvd.DistributedOptimizer(inner)
    expected = plain(inner, whole_loss(hvd.Average), START, pickle.loads(saved))
    jax.tree.map(check, plain(optimizer, own_loss, START, pickle.loads(saved)), expected)
    assert jax.tree.structure(optimizer.init(START)) == jax.tree.structure(inner.init(START))


def case_the_optimizer_can_be_copied_and_sent_to_other_ranks():
    optimizer = hvd.allgather_object(hvd.DistributedOptimizer(optax.sgd(0.1)))[0]
    assert copy.deepcopy(optimizer) == optimizer
    assert_equals_one_process(optax.sgd(0.1), plain, wrapped=optimizer)
