"""Ranks whose losses reach different variables, or reach them in different ways."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.frameworks.suites.modes import check, each_mode, fw, hvd
from tests.frameworks.suites.on_tensorflow import compiled, graph

v1 = tf.compat.v1


def own_head(first, second):
    return 10 * first if hvd.rank() == 0 else 1000 * second


def expected_heads():
    return [10 / hvd.size(), 1000 * (hvd.size() - 1) / hvd.size()]


def tape_gradient(loss, sources, **options):
    with hvd.DistributedGradientTape(tf.GradientTape(), **options) as tape:
        value = loss()
    return tape.gradient(value, sources)


@each_mode
def case_each_rank_its_own_head(mode):
    def step(groups):
        sources = {"heads": (first, second), "unused": [unused]}
        grads = tape_gradient(lambda: own_head(first, second), sources, groups=groups)
        assert grads["unused"] == [None]
        return tf.stack(grads["heads"])

    first, second, unused = (tf.Variable(1.0) for _ in range(3))
    for groups in (None, 2, [[second, unused]]):
        check(fw.run(mode, lambda g=groups: step(g)), np.float32(expected_heads()))


def case_ranks_in_different_modes_and_a_local_layer():
    first, second, layer = tf.Variable(1.0), tf.Variable(1.0), keras.layers.Dense(1, use_bias=False)
    layer.build([None, 1])

    def step():
        with hvd.PartialDistributedGradientTape(tf.GradientTape(), local_layers=layer) as tape:
            loss = own_head(first, second)
        local, *heads = tape.gradient(loss, [layer.kernel, first, second])
        assert local is None
        return tf.stack(heads)

    for modes in (["eager", "xla"], ["graph", "eager"]):
        check(fw.run(modes[hvd.rank() % 2], step), np.float32(expected_heads()))


def case_eager_ranks_change_heads_in_any_step():
    heads, random = [tf.Variable(1.0) for _ in range(3)], np.random.default_rng(0)
    for choices in random.integers(3, size=(8, hvd.size())):
        grads = tape_gradient(lambda c=choices: heads[c[hvd.rank()]] * hvd.size(), heads)
        uses = np.bincount(choices, minlength=3)
        assert [g if g is None else round(float(g)) for g in grads] == [n or None for n in uses]


def case_traces_that_cannot_agree_are_refused_on_every_rank():
    for wrap in (graph, compiled):
        heads = [tf.Variable(1.0, name="left"), tf.Variable(1.0, name="right")]
        step = wrap(lambda task, heads=heads: tape_gradient(lambda: heads[task] * 2, heads))
        assert step(0) == [2, None] and step(1) == [None, 2]
        with pytest.raises(tf.errors.FailedPreconditionError, match="gradient of left"):
            step(int(hvd.rank() > 0))
        assert step(0) == [2, None]


def refused_list(message="listed different variables"):
    return pytest.raises(tf.errors.FailedPreconditionError, match=message)


def gradients_of_sum(sources, **options):
    with hvd.DistributedGradientTape(tf.GradientTape()) as tape:
        loss = sum(map(tf.reduce_sum, sources)) * (hvd.rank() + 1)
    return tape.gradient(loss, sources, **options)


def dense(name=None):
    layer = keras.layers.Dense(1, use_bias=False, name=name)
    layer.build([None, 1])
    return layer.kernel


@each_mode
def case_listing_only_ones_own_head_is_refused_on_every_rank(mode):
    trunk, heads = tf.Variable([1.0, 2.0]), [tf.Variable(1.0), tf.Variable(1.0)]
    with refused_list():
        fw.run(mode, lambda: gradients_of_sum([trunk, heads[hvd.rank() > 0]]))


def case_other_ways_to_list_different_variables():
    small, large, twin = tf.Variable([1.0]), tf.Variable([1.0, 2.0]), tf.Variable([1.0])
    layers, built_here = [dense(), dense()], dense("right" if hvd.rank() else "left")
    for on_rank_0, on_others in [
        ([small, large], [large, small]),
        ([small, twin], [twin, small]),
        ([small], [small, large]),
        (layers[:1], layers[1:]),
        ([built_here], [built_here]),
    ]:
        with refused_list():
            gradients_of_sum(on_others if hvd.rank() else on_rank_0)
    with refused_list("list_of_variables"):
        graph(lambda: gradients_of_sum([large, twin][: 1 + (hvd.rank() > 0)]))()

    optimizer = hvd.DistributedOptimizer(v1.train.GradientDescentOptimizer(1))
    with refused_list():
        optimizer.apply_gradients([(tf.ones(1), twin if hvd.rank() else small)])
    assert small == twin == 1


def case_the_same_variables_with_another_history_are_accepted():
    def assert_averaged(sources, **options):
        for grad in gradients_of_sum(sources, **options):
            assert grad == (hvd.size() + 1) / 2

    # Rank 0 has another model, which also shifts the numbers in the names.
    spare = [dense("dense_7"), tf.Variable([[1.0]])] if hvd.rank() == 0 else []
    assert_averaged([dense(f"dense_{8 + len(spare)}"), tf.Variable([[1.0]])])
    del spare
    # Rank 0 has loaded its model, which made the variables in another order.
    made = {name: dense(name) for name in ["up", "down"][:: 1 if hvd.rank() else -1]}
    assert_averaged([made["up"], made["down"]])
    assert_averaged([made["up" if hvd.rank() else "down"]], use_generic_names=True)


@each_mode
def case_sparse_on_one_rank_and_missing_or_dense_on_the_others(mode):
    tables = [tf.Variable(tf.ones((3, 2))) for _ in range(2)]

    def loss():
        if hvd.rank() == 0:
            return sum(tf.reduce_sum(tf.gather(table, [2, 2])) for table in tables)
        return tf.reduce_sum(tables[1])

    def step():
        grads = tape_gradient(loss, tables, op=hvd.Sum)
        assert [isinstance(grad, tf.IndexedSlices) for grad in grads] == [True, False]
        return [tf.convert_to_tensor(grad) for grad in grads]

    looked_up = np.float32([[0, 0], [0, 0], [2, 2]])
    check(fw.run(mode, step), np.stack([looked_up, looked_up + (hvd.size() - 1)]))


def case_an_embedding_with_uneven_lookups_trains_under_xla():
    """Adam squares each slice by itself, so this also shows that no slices were merged."""

    def trainer(wrap):
        table, optimizer = keras.Variable(np.ones((5, 2), "f")), keras.optimizers.Adam(0.1)

        def step(rows):
            with wrap(tf.GradientTape()) as tape:
                loss = tf.reduce_sum(tf.gather(table, rows) ** 2)
            optimizer.apply(tape.gradient(loss, [table]), [table])

        return table, step

    ours, step = trainer(lambda tape: hvd.DistributedGradientTape(tape, op=hvd.Sum))
    alone, plain_step = trainer(lambda tape: tape)
    step, random = compiled(step), np.random.default_rng(0)
    for first, other in [(2, 9), (2, 0)]:
        rows = [random.integers(1, 5, other if r else first) for r in range(hvd.size())]
        step(tf.constant(rows[hvd.rank()]))
        plain_step(np.concatenate(rows))
    np.testing.assert_allclose(ours, alone, rtol=1e-5)


def case_more_slices_than_xla_made_room_for_are_summed():
    table, counts = tf.Variable(tf.ones((4, 2))), [1] + [5000] * (hvd.size() - 1)

    def step(rows):
        grad = tape_gradient(lambda: tf.reduce_sum(tf.gather(table, rows)), table)
        return tf.convert_to_tensor(grad), grad.indices

    mode = "eager" if hvd.rank() == 1 else "xla"
    grad, indices = fw.run(mode, step, np.full(counts[hvd.rank()], 3 if hvd.rank() else 1))
    check(grad[:, 0], np.float32([0, 1, 0, sum(counts[1:])]) / hvd.size())
    assert set(indices) == {1, 3}


def case_a_table_too_large_to_sum_is_refused_on_every_rank_if_its_slices_do_not_fit():
    table = tf.Variable(tf.zeros(200_000))

    @compiled
    def step(rows):
        grad = tape_gradient(lambda: tf.reduce_sum(tf.gather(table, rows)), table, op=hvd.Sum)
        table.scatter_add(grad)

    with pytest.raises(tf.errors.FailedPreconditionError, match="from 3 to 100000 rows"):
        step(tf.range(3 if hvd.rank() else 100_000))
    step(tf.range(3 if hvd.rank() else 1000))
    check(table[2:4], np.float32([hvd.size(), 1]))


@each_mode
def case_gradients_changed_after_a_distributed_tape_are_not_reduced_again(mode):
    def weights_after(wraps):
        weights = [tf.Variable([0.0, 0.0]), tf.Variable([[0.0], [0.0]])]
        optimizer = hvd.DistributedOptimizer(keras.optimizers.SGD(1.0), op=hvd.Sum)

        def step(wrap):
            with wrap(tf.GradientTape()) as tape:
                loss = -(hvd.rank() + 1) * (weights[0][0] + tf.gather(weights[1], [1]))
            grads, _ = tf.clip_by_global_norm(tape.gradient(loss, weights), 1000)
            optimizer.apply_gradients(zip(grads, weights, strict=True))

        for wrap in wraps:
            fw.MODES[mode](step)(wrap)
        return np.concatenate([np.ravel(weight) for weight in weights])

    # The second step has a plain tape, whose gradients the optimizer must reduce.
    found = weights_after([lambda t: hvd.DistributedGradientTape(t, op=hvd.Sum), lambda t: t])
    check(found, np.float32([1, 0, 0, 1]) * hvd.size() * (hvd.size() + 1))


def case_a_tensorflow_1_optimizer_in_a_session():
    for options, steps in [({}, 1), ({"backward_passes_per_step": 2}, 2), ({"op": hvd.Adasum}, 1)]:
        with tf.Graph().as_default(), v1.Session() as session:
            variables = [v1.Variable(0.0) for _ in range(3)]
            optimizer = hvd.DistributedOptimizer(v1.train.GradientDescentOptimizer(1), **options)
            pairs = optimizer.compute_gradients(-own_head(*variables[:2]), variables)
            assert pairs[2][0] is None
            step = optimizer.apply_gradients(pairs)
            session.run(v1.global_variables_initializer())
            for _ in range(steps):
                session.run(step)
            # Adasum adds updates that are orthogonal, and averages equal ones.
            expected = [10, 1000] if "op" in options else np.multiply(expected_heads(), steps)
            check(session.run(variables), np.float32([*expected, 0]))


def case_a_tensorflow_1_optimizer_reduces_gradients_that_it_did_not_compute():
    variables = [tf.Variable(0.0), tf.Variable(0.0)]
    with tf.GradientTape() as tape:
        loss = -own_head(*variables)
    optimizer = hvd.DistributedOptimizer(v1.train.GradientDescentOptimizer(1))
    optimizer.apply_gradients(zip(tape.gradient(loss, variables), variables, strict=True))
    check(tf.stack(variables), np.float32(expected_heads()))


def case_a_tensorflow_1_optimizer_reduces_each_gradient_once():
    first, second = variables = [tf.Variable(0.0), tf.Variable(0.0)]
    total, own = hvd.size() * (hvd.size() + 1) / 2, tf.constant(-1.0 - hvd.rank())
    one, other = (
        hvd.DistributedOptimizer(v1.train.GradientDescentOptimizer(1), op=hvd.Sum) for _ in range(2)
    )
    ((grad, _),) = one.compute_gradients(lambda: own * first, [first])
    one.apply_gradients([(grad * 1, first), (own, second)])
    check(tf.stack(variables), np.float32([total, total]))
    other.apply_gradients([(grad * 1, first)])
    one.apply_gradients([(own, first)])
    assert first == 3 * total
    with pytest.raises(ValueError, match="distributed already"):
        hvd.DistributedOptimizer(one)


def accumulating(passes, momentum=0):
    """Returns three heads, and a pass that gives the gradient -(rank + 1) to one of them."""
    heads = [tf.Variable(0.0) for _ in range(3)]
    inner = (
        v1.train.MomentumOptimizer(1, momentum)
        if momentum
        else v1.train.GradientDescentOptimizer(1)
    )
    optimizer = hvd.DistributedOptimizer(inner, op=hvd.Sum, backward_passes_per_step=passes)

    def one_pass(task, order=(0, 1, 2)):
        optimizer.minimize(
            lambda: -heads[task] * (hvd.rank() + 1), var_list=[heads[i] for i in order]
        )

    return heads, one_pass


def case_passes_that_reach_different_variables():
    total = hvd.size() * (hvd.size() + 1) / 2
    heads, one_pass = accumulating(2, momentum=0.5)
    one_pass(0)
    one_pass(1, order=(2, 1, 0))
    check(tf.stack(heads), np.float32([total, total, 0]))
    one_pass(2)
    one_pass(2)
    # A gradient of zero, in place of None, would let momentum move the first two.
    check(tf.stack(heads), np.float32([total, total, 2 * total]))

    heads, one_pass = accumulating(2)
    for task in (0, 1):
        graph(one_pass)(task)
    check(tf.stack(heads), np.float32([total, total, 0]))


def case_a_last_pass_that_would_drop_gradients_is_refused():
    _, one_pass = accumulating(2)
    one_pass(0)
    with pytest.raises(ValueError, match="would drop 1 "):
        one_pass(1, order=(1,))
    one_pass = graph(accumulating(3)[1])
    one_pass(0)
    one_pass(1)
    with pytest.raises(tf.errors.FailedPreconditionError, match="would drop 1 "):
        one_pass(0)


@each_mode
def case_jacobians(mode):
    first, second, unused = tf.Variable([1.0, 2.0]), tf.Variable([3.0, 4.0]), tf.Variable(1.0)

    def step(batch):
        with hvd.DistributedGradientTape(tf.GradientTape(persistent=True)) as tape:
            tape.watch(batch)
            heads, squares = own_head(first, second), batch**2
        *found, nothing = tape.jacobian(heads, [first, second, unused])
        assert nothing is None
        with pytest.raises(NotImplementedError, match="register_local_source"):
            tape.batch_jacobian(squares, batch)
        tape.register_local_source(batch)
        return found, tape.batch_jacobian(squares, batch)

    found, own = fw.run(mode, step, np.float32([[hvd.rank()]]))
    check(found, np.float32([np.eye(2) * slope for slope in expected_heads()]))
    check(own, np.float32([[[2 * hvd.rank()]]]))
