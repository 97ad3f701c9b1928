"""TensorFlow's tape, variables, sparse gradients and batch normalisation."""

import horovod.tensorflow.keras as tf_keras
import keras
import numpy as np
import tensorflow as tf

from tests.frameworks.suites.modes import check, each_mode, fw, hvd, without_rank_0
from tests.python.suites.frameworks import ALL_TYPES, sample, samples


def mean_factor():
    return (hvd.size() + 1) / 2


def gradients(mode, variables, wrap=hvd.DistributedGradientTape, **options):
    """Before reduction, each entry of each gradient is rank + 1."""

    def step():
        with wrap(tf.GradientTape(), **options) as tape:
            loss = sum(tf.reduce_sum(variable) for variable in variables) * (hvd.rank() + 1)
        return tape.gradient(loss, variables)

    return fw.run(mode, step)


@each_mode
def case_tape_options(mode):
    variables = [tf.Variable(tf.ones(i + 1)) for i in range(3)]
    for options, factor in [
        ({}, 1),
        ({"op": hvd.Sum, "groups": 2}, hvd.size()),
        ({"gradient_predivide_factor": 4, "groups": [variables[::2]]}, 1),
        ({"compression": hvd.Compression.fp16}, 1),
    ]:
        for variable, grad in zip(variables, gradients(mode, variables, **options), strict=True):
            check(grad, variable * mean_factor() * factor)


@each_mode
def case_tape_keeps_structure_and_missing_gradients(mode):
    used, unused = tf.Variable(1.0), tf.Variable(1.0)

    def step():
        with tf.GradientTape(persistent=True) as tape:
            loss = used * (hvd.rank() + 1)
        tape = hvd.DistributedGradientTape(tape)
        grads = tape.gradient(loss, {"used": used, "unused": [unused]})
        assert grads["unused"] == [None]
        return grads["used"], tape.gradient(loss, used, output_gradients=tf.constant(2.0))

    assert fw.run(mode, step) == (mean_factor(), 2 * mean_factor())


@each_mode
def case_ranks_outside_the_tapes_set_train_alone(mode):
    with without_rank_0() as members:
        (grad,) = gradients(mode, [tf.Variable(1.0)], process_set=members)
        assert grad == (np.mean(members.ranks) + 1 if members.included() else 1)


@each_mode
def case_local_layers_are_not_reduced(mode):
    layer, shared = keras.layers.Dense(1, use_bias=False), tf.Variable(1.0)
    layer.build([None, 1])
    for scale in (True, False):
        options = {"local_layers": layer, "scale_local_gradients": scale}
        local, other = gradients(
            mode, [layer.kernel, shared], hvd.PartialDistributedGradientTape, **options
        )
        check(local, np.float32([[(hvd.rank() + 1) / (hvd.size() if scale else 1)]]))
        assert other == mean_factor()


def case_local_and_global_gradients():
    own, shared = tf.Variable(1.0), tf.Variable(1.0)
    with hvd.DistributedGradientTape(tf.GradientTape(), scale_local_gradients=False) as tape:
        loss = (own + shared) * (hvd.rank() + 1)
    tape.register_local_source(own)
    (first,), (second,) = tape.get_local_and_global_gradients(loss, [shared, own])
    assert first[0] is own and first[1] == hvd.rank() + 1
    assert second[0] is shared and second[1] == mean_factor()


@each_mode
def case_indexed_slices_are_gathered(mode):
    table = tf.Variable(tf.ones((hvd.size() + 1, 2)))

    def step(rows, as_dense):
        with hvd.DistributedGradientTape(tf.GradientTape(), sparse_as_dense=as_dense) as tape:
            loss = tf.reduce_sum(tf.gather(table, rows))
        grad = tape.gradient(loss, table)
        assert isinstance(grad, tf.IndexedSlices) != as_dense
        return tf.convert_to_tensor(grad)

    expected = np.float32([[1, 1]] + [[1 / hvd.size()] * 2] * hvd.size())
    for as_dense in (False, True):
        check(fw.run(mode, lambda r, d=as_dense: step(r, d), [0, hvd.rank() + 1]), expected)


@each_mode
def case_indexed_slices_of_different_lengths(mode):
    def step(values, indices):
        slices = tf.IndexedSlices(values, indices, tf.constant([hvd.size()]))
        options = {"max_rows": hvd.size() ** 2} if mode == "xla" else {}
        return tf.convert_to_tensor(hvd.allreduce(slices, op=hvd.Sum, **options))

    count = hvd.rank() + 1
    total = fw.run(mode, step, np.ones(count, "float32"), np.arange(count))
    check(total, np.arange(hvd.size(), 0, -1, dtype="float32"))


@each_mode
def case_broadcast_variables_of_every_type(mode):
    root = hvd.size() - 1
    variables = [tf.Variable(sample(hvd.rank(), (5,), dtype)) for dtype in ALL_TYPES]
    variables.append(keras.Variable(sample(hvd.rank(), (5,), "float32")))

    def step():
        hvd.broadcast_variables(variables, root)

    fw.MODES[mode](step)()
    for variable in variables:
        check(variable.numpy(), sample(root, (5,), variable.numpy().dtype))

    own = tf.Variable(hvd.rank())
    assert fw.run(mode, lambda: hvd.broadcast_([own], root)) == [root] and own == root


@each_mode
def case_broadcast_after_the_first_step_only(mode):
    weight = tf.Variable(float(hvd.rank()))

    def step(is_first):
        weight.assign_add(hvd.rank() + 1.0)
        tf.cond(is_first, lambda: hvd.broadcast_variables([weight], 0), tf.no_op)
        return weight + 0

    step = fw.MODES[mode](step)
    assert [float(step(tf.constant(first))) for first in (True, False)] == [1, hvd.rank() + 2]


@each_mode
def case_a_keras_optimizer_reduces_each_gradient_once(mode):
    def weight_after_a_step(wrap):
        weight = keras.Variable(0.0)
        optimizer = tf_keras.DistributedOptimizer(keras.optimizers.SGD(1.0), op=hvd.Sum)

        def step():
            with wrap(tf.GradientTape()) as tape:
                loss = -weight * (hvd.rank() + 1)
            optimizer.apply_gradients([(tape.gradient(loss, weight), weight)])

        fw.MODES[mode](step)()
        return weight.numpy()

    assert weight_after_a_step(hvd.DistributedGradientTape) == mean_factor()
    assert weight_after_a_step(lambda tape: tape) == mean_factor() * hvd.size()


def case_the_tensorflow_modules_wrapper_passes_its_options_to_keras():
    weight = tf.Variable(0.0)
    optimizer = hvd.DistributedOptimizer(keras.optimizers.SGD(1.0), op=hvd.Sum, groups=1)
    optimizer.apply_gradients([(tf.constant(-1.0 - hvd.rank()), weight)])
    assert weight == mean_factor() * hvd.size()


@each_mode
def case_averages_that_fit_do_not_overflow(mode):
    layer = hvd.SyncBatchNormalization(momentum=0)
    layer.build((None, 2))

    def step(half, single, batch):
        slices = hvd.allreduce(tf.IndexedSlices(half, tf.constant([0]), tf.constant([1])))
        layer(batch, training=True)
        compressed = hvd.allreduce(single, compression=hvd.Compression.bf16)
        return tf.convert_to_tensor(slices), compressed

    batch = np.float32([[2.0**127, 2.0**63], [2.0**127, -(2.0**63)]] * 2)
    half, single = fw.run(mode, step, np.float16([40000]), np.float32(2**100 * 1.001), batch)
    check(half, np.float16([40000]))
    check(single, np.float32(2**100))
    check(layer.moving_mean.numpy(), np.float32([2.0**127, 0]))
    check(layer.moving_variance.numpy(), np.float32([0, 2.0**126]))


def case_adasum():
    for mode in fw.MODES:
        own = np.eye(hvd.size(), dtype="float32")[hvd.rank()]
        # Orthogonal vectors add up, and equal ones average.
        pair = [own, np.ones_like(own)]
        for result in fw.run(mode, lambda t: hvd.grouped_allreduce(t, op=hvd.Adasum), pair):
            check(result, pair[1])


@each_mode
def case_sync_batch_normalization_equals_one_process(mode):
    batches, weights = samples((4, 3), "float32"), samples((4, 3), "float32", 1)

    def step(layer, batch, weight):
        with tf.GradientTape() as tape:
            tape.watch(batch)
            result = layer(batch, training=True)
        return result, tape.gradient(result, batch, weight)

    ours, plain = hvd.SyncBatchNormalization(), keras.layers.BatchNormalization()
    ours.build((None, 3))
    actual = fw.run(mode, lambda *own: step(ours, *own), batches[hvd.rank()], weights[hvd.rank()])
    expected = step(plain, tf.concat(batches, 0), tf.concat(weights, 0))
    for part, whole in zip(actual, expected, strict=True):
        np.testing.assert_allclose(part, np.split(whole, hvd.size())[hvd.rank()], atol=1e-5)
    check(ours.moving_variance.numpy(), plain.moving_variance.numpy())


def case_a_gradient_may_have_another_type_than_its_result():
    """As scripts that pass `tf.ones(shape)` for a float64 result rely on."""
    own = tf.Variable(tf.ones((hvd.size(), 2), tf.float64))
    for function, expected in [
        (hvd.allreduce, 1),
        (hvd.allgather, 1),
        (hvd.alltoall, 1),
        (lambda tensor: hvd.broadcast(tensor, 0), hvd.rank() == 0),
        (lambda tensor: hvd.reducescatter(tensor, op=hvd.Sum), hvd.size()),
    ]:
        with tf.GradientTape() as tape:
            result = function(own)
        assert (tape.gradient(result, own, tf.ones(result.shape)).numpy() == expected).all()


def case_a_restore_does_not_undo_a_sync():
    weight = tf.Variable(1 + hvd.rank())
    state = hvd.elastic.TensorFlowState([weight], batch=10 + hvd.rank())
    state.sync()
    weight.assign(7)
    state.restore()
    assert (weight, state.batch) == (1, 10)


def case_objects():
    last = hvd.size() - 1
    assert hvd.broadcast_object({"rank": hvd.rank()}, last) == {"rank": last}
    assert hvd.broadcast_object_fn(last)(hvd.rank()) == last
    assert hvd.allgather_object("x" * hvd.rank()) == ["x" * r for r in range(hvd.size())]
