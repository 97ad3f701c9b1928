"""The drift check of the Keras wrapper, in `fit` and in loops of the user's."""

import horovod.keras as hvd
import keras
import numpy as np
import pytest
from keras.optimizers import SGD

from tests.frameworks.suites.keras_models import (
    EAGER,
    ON_JAX,
    ON_TORCH,
    XLA,
    assert_same_everywhere,
    batches,
    fit,
    flat,
    make_model,
    shard,
)

LONG = batches(*[6] * 40)
BEGAN = r"to2/kernel on ranks? 1.* from rank 0\. It began between steps {} and {}\."


def case_a_forgotten_broadcast_raises_on_every_rank():
    optimizer = hvd.DistributedOptimizer(SGD(0.01))
    model = make_model(optimizer, hvd.rank(), **XLA, steps_per_execution=5)
    with pytest.raises(hvd.ReplicaDriftError, match=BEGAN.format(0, 20) + ".*not broadcast"):
        fit(model, shard(LONG))
    assert optimizer.iterations.numpy() == 35


def case_a_rate_that_differs_by_rank_raises_at_the_end_of_a_short_fit():
    model = make_model(hvd.DistributedOptimizer(SGD(0.01 * (1 + hvd.rank()))), **EAGER)
    with pytest.raises(hvd.ReplicaDriftError, match=BEGAN.format(0, 2)):
        fit(model, shard(LONG[:2]))


def case_uneven_data_does_not_hide_a_drift():
    own = shard(batches(6, 6, 1))
    for data, step in [(own, 2), ((batch for batch in own), 1)]:
        model = make_model(hvd.DistributedOptimizer(SGD(0.01)), hvd.rank(), **EAGER)
        with pytest.raises(hvd.ReplicaDriftError, match=BEGAN.format(0, step)):
            fit(model, data)


def case_train_on_batch_is_checked():
    model = make_model(hvd.DistributedOptimizer(SGD(0.01)), hvd.rank(), **XLA)
    with pytest.raises(hvd.ReplicaDriftError, match=BEGAN.format(0, 16)):
        for x, y in shard(LONG):
            model.train_on_batch(x, y)


def case_ranks_compare_after_the_same_steps_once_they_have_joined():
    """Rank 0 joins just as a comparison is due, and the others go on past it."""

    def batch_by_batch(model, items):
        for x, y in items:
            model.train_on_batch(x, y)

    own = shard(LONG)
    for train in (batch_by_batch, fit):
        model = make_model(hvd.DistributedOptimizer(SGD(0.01)), **EAGER)
        batch_by_batch(model, own[: 19 if hvd.rank() else 16])
        hvd.join()
        model.set_weights(hvd.broadcast_object(model.get_weights(), 1))
        train(model, own[:28])
        assert_same_everywhere(flat(model.weights))
        model.set_weights([weight + hvd.rank() for weight in model.get_weights()])
        with pytest.raises(hvd.ReplicaDriftError):
            train(model, own)


def case_a_loop_of_the_users_is_checked():
    """The local variable comes first, and may differ."""
    local = keras.Variable(float(hvd.rank()), name="local")
    weight = keras.Variable(np.full(3, hvd.rank(), "f"), name="forgotten")
    optimizer = hvd.DistributedOptimizer(SGD(0.01))
    optimizer.register_local_var(local)
    optimizer.build([local, weight])
    grads = [keras.ops.ones(()), keras.ops.ones(3)]
    if ON_JAX:
        import jax
        from hvdrun.jax import clear_failure

        compiled = jax.jit(optimizer.stateless_apply)
        state = [[v.value for v in each] for each in ([local, weight], optimizer.variables)]

        def step():
            state[:] = jax.block_until_ready(compiled(state[1], grads, state[0]))
    elif ON_TORCH:
        import torch

        step = torch.compile(lambda: optimizer.apply(grads), backend="eager")
    else:
        import tensorflow as tf

        step = tf.function(lambda: optimizer.apply(grads), jit_compile=True)
    with pytest.raises(Exception, match="forgotten on rank") as raised:
        for _ in range(40):
            step()
    assert "ReplicaDriftError: " in raised.exconly()
    if ON_JAX:
        clear_failure()


def case_a_large_variable_is_checked():
    layer = keras.layers.Dense(400_000, kernel_initializer=keras.initializers.Constant(hvd.rank()))
    model = keras.Sequential([keras.Input([3]), layer])
    model.compile(hvd.DistributedOptimizer(SGD(0.01)), "mse", **EAGER)
    with pytest.raises(hvd.ReplicaDriftError, match="kernel"):
        fit(model, shard(LONG[:2]))


def case_a_broadcast_after_the_first_step_is_allowed():
    model = make_model(hvd.DistributedOptimizer(SGD(0.01)), hvd.rank(), **XLA)
    fit(model, shard(LONG[:1]))
    model.set_weights([hvd.broadcast(weight, 0) for weight in model.get_weights()])
    fit(model, shard(LONG))
    assert_same_everywhere(flat(model.weights))


def case_replicas_may_differ_on_purpose():
    model = make_model(hvd.DistributedOptimizer(SGD(0.01), drift_check=False), hvd.rank(), **XLA)
    fit(model, shard(LONG))
    assert (
        len(set(keras.ops.convert_to_numpy(hvd.allgather(flat(model.weights)[:1])))) == hvd.size()
    )
