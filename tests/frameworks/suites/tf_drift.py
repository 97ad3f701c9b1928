"""The drift check of the tape and of the TensorFlow 1 optimizer, and ranks that have joined."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.frameworks.suites.modes import check, each_mode, fw, hvd
from tests.support.drift import error_at_the_end

v1 = tf.compat.v1
APART = r"different models: apart on ranks? 1.* differs from rank 0.* steps 0 and 16"


def trainer(mode, **options):
    """Of three variables that differ by rank or not, only `apart` is a mistake."""
    variables = [tf.Variable(1.0), tf.Variable(tf.fill([3], 1.0 + hvd.rank()), name="apart")]
    local = tf.Variable(float(hvd.rank()))

    def step(batch):
        with hvd.DistributedGradientTape(tf.GradientTape(), **options) as tape:
            tape.watch(batch)
            loss = sum(map(tf.reduce_sum, [local, *variables])) * batch
        tape.register_local_source(local)
        grads = tape.gradient(loss, [batch, local, *variables])
        for variable, grad in zip(variables, grads[2:], strict=True):
            variable.assign_sub(0.01 * grad)

    function = fw.MODES[mode](step)

    def train(steps):
        for _ in range(steps):
            function(tf.constant(1.0 + hvd.rank()))

    return variables, train


def drift_error(mode):
    return hvd.ReplicaDriftError if mode == "eager" else tf.errors.FailedPreconditionError


@each_mode
def case_a_forgotten_broadcast_is_an_error_on_every_rank(mode):
    variables, train = trainer(mode)
    train(32)
    with pytest.raises(drift_error(mode), match=APART):
        train(1)
    hvd.broadcast_variables(variables, 0)
    train(1)


def case_ranks_in_different_modes_compare_too():
    mode = list(fw.MODES)[-hvd.rank() % 3]
    with pytest.raises(drift_error(mode), match=APART):
        trainer(mode)[1](33)


@each_mode
def case_a_broadcast_after_the_first_step_is_in_time(mode):
    variables, train = trainer(mode)
    train(1)
    hvd.broadcast_variables(variables, 0)
    train(49)
    assert len(set(hvd.allgather_object(variables[1].numpy().tobytes()))) == 1


@each_mode
def case_a_short_run_fails_at_the_end_unless_a_broadcast_has_followed(mode):
    variables, train = trainer(mode)

    @fw.MODES[mode]
    def broadcast():
        hvd.broadcast_variables(variables, 0)

    train(3)
    assert "apart on rank" in error_at_the_end()
    train(2)
    broadcast()
    assert error_at_the_end() is None


def case_replicas_may_differ_on_purpose():
    variables, train = trainer("xla", drift_check=False)
    train(49)
    assert len(set(hvd.allgather_object(variables[1].numpy().tobytes()))) == hvd.size()


def case_a_tensorflow_1_optimizer_checks_in_a_session():
    for op in (hvd.Average, hvd.Adasum):
        with tf.Graph().as_default(), v1.Session() as session:
            weight = v1.Variable(float(hvd.rank()), name="apart", use_resource=op == hvd.Adasum)
            optimizer = hvd.DistributedOptimizer(v1.train.GradientDescentOptimizer(0.1), op=op)
            step = optimizer.minimize(weight * (1.0 + hvd.rank()))
            session.run(v1.global_variables_initializer())
            with pytest.raises(tf.errors.FailedPreconditionError, match=APART):
                for _ in range(33):
                    session.run(step)
            session.run(hvd.broadcast_global_variables(0))
            for _ in range(33):
                session.run(step)


@each_mode
def case_checks_go_on_beside_a_joined_rank_and_after_it_is_back(mode):
    variables, train = trainer(mode)
    hvd.broadcast_variables(variables, 0)
    train(37 if hvd.rank() == 0 else 3)
    hvd.join()
    hvd.broadcast_variables(variables, 0)
    train(12)
    variables[1].assign_add(tf.fill([3], float(hvd.rank())))
    with pytest.raises(drift_error(mode), match="between steps 48 and 64"):
        train(80)


@each_mode
def case_slices_and_batch_statistics_beside_a_joined_rank(mode):
    table, batch = tf.Variable(tf.ones((3, 1))), np.float32([[1], [2], [6]])
    layers = [hvd.SyncBatchNormalization(), keras.layers.BatchNormalization()]
    for layer in layers:
        layer.build((None, 1))

    def step(batch):
        with hvd.DistributedGradientTape(tf.GradientTape()) as tape:
            loss = tf.reduce_sum(tf.gather(table, [1, 1]))
        slices = tf.IndexedSlices(batch[:1], tf.constant([2]), tf.constant([3, 1]))
        averages = [tape.gradient(loss, table), hvd.allreduce(slices)]
        with tf.GradientTape(persistent=True) as tape:
            tape.watch(batch)
            results = [layer(batch, training=True) for layer in layers]
            gathered = hvd.allgather(batch, max_rows=3)
        slopes = [tape.gradient(result, batch, batch**2) for result in results]
        pulled = tape.gradient(gathered, batch, gathered)
        return list(map(tf.convert_to_tensor, averages)), results, slopes, pulled

    # The other ranks have joined, so they have not yet met these variables.
    found = fw.run(mode, step, batch) if hvd.rank() == hvd.size() - 1 else None
    hvd.join()
    if found:
        averages, results, slopes, pulled = found
        check(averages, np.float32([[[0], [2], [0]], [[0], [0], [1]]]) / hvd.size())
        np.testing.assert_allclose(*results, atol=1e-5)
        np.testing.assert_allclose(*slopes, atol=1e-4)
        check(pulled, batch / hvd.size())
