"""Optax optimizers that need more than the mean gradient, wrapped, against one process."""

import jax
import jax.numpy as jnp
import numpy as np
import optax

from tests.frameworks.suites.jax_optimizer import (
    START,
    assert_equals_one_process,
    loss_on,
    shard,
    train,
    with_value,
)
from tests.frameworks.suites.modes import check, hvd


def with_search(optimizer, loss, params, state):
    value, grads = optax.value_and_grad_from_state(loss)(params, state=state)
    return optimizer.update(grads, state, params, value=value, grad=grads, value_fn=loss)


def plateau():
    return optax.chain(optax.sgd(0.1), optax.contrib.reduce_on_plateau(0.5, patience=1, rtol=0.2))


def case_multi_steps_inside_and_around():
    inside = optax.MultiSteps(plateau(), 2)
    around = optax.MultiSteps(hvd.DistributedOptimizer(plateau()), 2)
    for wrapped in None, around, hvd.DistributedOptimizer(inside).gradient_transformation():
        assert_equals_one_process(inside, with_value, wrapped=wrapped, steps=12)
    optimizer = hvd.DistributedOptimizer(inside)
    assert not optimizer.has_updated(optimizer.init(START))


def case_line_searches_see_the_whole_loss():
    search = optax.scale_by_backtracking_linesearch(10, store_grad=True)
    assert_equals_one_process(optax.lbfgs(memory_size=2), with_search, hvd.Sum)
    assert_equals_one_process(
        optax.chain(optax.sgd(1.0), search), with_search, mode="eager", steps=2
    )


def case_the_batch_of_a_loss_function_stays_this_ranks_own():
    def with_batch(optimizer, batch, params, state):
        value, grads = jax.value_and_grad(loss_on)(params, **batch)
        same = jax.tree.map(lambda grad: grad + 0, grads)
        return optimizer.update(
            grads, state, params, value=value, grad=same, value_fn=loss_on, **batch
        )

    def as_batch(ranks):
        return dict(
            zip("xy", map(np.concatenate, zip(*map(shard, ranks), strict=True)), strict=True)
        )

    inner = optax.chain(optax.sgd(2.0), optax.scale_by_backtracking_linesearch(10))
    expected = train("xla", inner, as_batch(range(hvd.size())), with_batch)
    actual = train("xla", hvd.DistributedOptimizer(inner), as_batch([hvd.rank()]), with_batch)
    np.testing.assert_allclose(actual["w"], expected["w"], rtol=1e-9)


def case_functions_for_gradients_and_curvature_are_reduced():
    def with_grad_fn(optimizer, loss, params, state):
        grad_fn = jax.grad(lambda params, _: loss(params))
        return optimizer.update(grad_fn(params, 0), state, params, grad_fn=grad_fn)

    def with_obj_fn(optimizer, loss, params, state):
        return optimizer.update(jax.grad(loss)(params), state, params, obj_fn=loss)

    sam = optax.contrib.sam(optax.sgd(0.05), optax.sgd(0.05), opaque_mode=True)
    assert_equals_one_process(sam, with_grad_fn, hvd.Sum)
    sophia = optax.contrib.sophia(0.1, gamma=10.0, update_interval=1, clip_threshold=None)
    assert_equals_one_process(sophia, with_obj_fn)


def case_gradients_of_each_example_are_gathered():
    def step_on(ranks, gives_params):
        x, y = map(np.concatenate, zip(*map(shard, ranks), strict=True))

        def step(optimizer, _, params, state):
            grads = jax.vmap(jax.grad(loss_on), (None, 0, 0))(params, x, y)
            return optimizer.update(grads, state, params if gives_params else None)

        return step

    private = optax.contrib.dpsgd(0.1, l2_norm_clip=1.0, noise_multiplier=0.5, seed=0)
    median = optax.stateless_with_tree_map(lambda grad, _: -0.1 * jnp.median(grad, axis=0))
    for mode, inner, gives_params in ("xla", private, False), ("eager", median, True):
        expected = train("xla", inner, None, step_on(range(hvd.size()), gives_params))
        wrapped = hvd.DistributedOptimizer(inner)
        actual = train(mode, wrapped, None, step_on([hvd.rank()], gives_params))
        jax.tree.map(check, actual, expected)
