"""TensorFlow 1 graphs, sessions and optimizers."""

import numpy as np
import pytest
import tensorflow as tf

from tests.frameworks.suites.modes import check, hvd

v1 = tf.compat.v1


def in_session(case):
    def run():
        with tf.Graph().as_default(), v1.Session() as session:
            assert not hvd._executing_eagerly()
            case(session)

    return run


@in_session
def case_any_part_of_a_graph_runs_in_any_order(session):
    own = v1.placeholder(tf.float32, [None])
    sums = [hvd.allreduce(own * i, op=hvd.Sum) for i in range(4)]
    feed = {own: [1]}
    assert session.run(sums[2], feed) == 2 * hvd.size()
    order = np.roll(range(4), hvd.rank())
    assert session.run([sums[i] for i in order], feed) == [i * hvd.size() for i in order]
    rows = session.run(hvd.allgather(own), {own: [hvd.rank()] * hvd.rank()})
    assert rows.tolist() == [r for r in range(hvd.size()) for _ in range(r)]
    assert session.run([hvd.rank_op(), hvd.size_op()]) == [hvd.rank(), hvd.size()]


@in_session
def case_gradients(session):
    own = tf.ones((hvd.size(), 2))
    for result, expected in [
        (hvd.allreduce(own, op=hvd.Sum), hvd.size()),
        (hvd.allgather(own), 1),
        (hvd.broadcast(own, 0), hvd.rank() == 0),
        (hvd.alltoall(own), 1),
        (hvd.reducescatter(own, op=hvd.Sum), hvd.size()),
    ]:
        check(session.run(tf.gradients(result, own)[0]), np.full(own.shape, expected, "float32"))


@in_session
def case_a_compiled_function_within_a_session(session):
    function = tf.function(lambda tensor: hvd.allgather(hvd.allreduce(tensor)), jit_compile=True)
    result = session.run(function(tf.constant([2.0 * hvd.rank()])))
    check(result, np.full(hvd.size(), hvd.size() - 1, "float32"))


@in_session
def case_a_mismatch_leaves_the_session_usable(session):
    with pytest.raises(tf.errors.FailedPreconditionError, match="shape"):
        session.run(hvd.allreduce(tf.ones(hvd.rank() + 1)))
    assert session.run(hvd.allreduce(tf.constant(1), op=hvd.Sum)) == hvd.size()


def case_global_variables_are_broadcast_by_the_hook():
    with pytest.raises(RuntimeError, match="broadcast_variables"):
        hvd.broadcast_global_variables(0)
    with tf.Graph().as_default():
        variables = [v1.Variable(hvd.rank(), use_resource=kind) for kind in (False, True)]
        hook = hvd.BroadcastGlobalVariablesHook(hvd.size() - 1)
        with v1.train.MonitoredTrainingSession(hooks=[hook]) as session:
            assert session.run(variables) == [hvd.size() - 1] * 2


def weights_after_each_step(session, steps, **options):
    """Of a shared and a local weight, which start at 0 and have the gradient -(rank + 1)."""
    shared, local = v1.Variable(0.0), v1.Variable(0.0)
    inner = v1.train.GradientDescentOptimizer(1.0)
    optimizer = hvd.DistributedOptimizer(inner, scale_local_gradients=False, **options)
    assert optimizer._optimizer is inner
    optimizer.register_local_var(local)
    step = optimizer.minimize((shared + local) * -(hvd.rank() + 1), var_list=[shared, local])
    session.run(v1.global_variables_initializer())
    return np.float32([(session.run(step), session.run([shared, local]))[1] for _ in range(steps)])


@in_session
def case_optimizer(session):
    once = np.float32([(hvd.size() + 1) / 2, hvd.rank() + 1])
    for options, multiples in [
        ({}, [1, 2, 3, 4]),
        ({"backward_passes_per_step": 2}, [0, 2, 2, 4]),
        ({"backward_passes_per_step": 2, "average_aggregated_gradients": True}, [0, 1, 1, 2]),
    ]:
        check(weights_after_each_step(session, 4, **options), np.outer(np.float32(multiples), once))


@in_session
def case_adasum_combines_the_updates(session):
    # The update of each rank is rank + 1.
    expected = hvd.allreduce(tf.constant(hvd.rank() + 1.0), op=hvd.Adasum)
    check(weights_after_each_step(session, 1, op=hvd.Adasum)[0, 0], session.run(expected))


def case_init_again_while_a_graph_is_built():
    tf.function(hvd.allreduce)(tf.ones(1))
    with tf.Graph().as_default(), v1.Session() as session:
        hvd.init()
        assert session.run(hvd.allreduce(tf.constant(1), op=hvd.Sum)) == hvd.size()
    assert tf.function(hvd.size_op)() == hvd.size()
