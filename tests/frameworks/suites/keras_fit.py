"""Keras 3's optimizer wrapper and callbacks, on the back end that KERAS_BACKEND names."""

import os
from pathlib import Path

import horovod.keras as hvd
import horovod.tensorflow.keras as tf_hvd
import keras
import numpy as np
import pytest

from tests.frameworks.suites.private_names import assert_a_missing_name_is_explained

ON_JAX = keras.backend.backend() == "jax"
MODES = [{"run_eagerly": True, "jit_compile": False}, {"jit_compile": True}]
MODES += [] if ON_JAX else [{"jit_compile": False}]
STEPS, BATCH = 4, 3


def data(ranks):
    """Each batch holds the same-numbered batch of each of `ranks`."""
    parts = [np.random.default_rng(rank).normal(size=(STEPS, BATCH, 3)) for rank in ranks]
    inputs = np.concatenate(parts, 1).reshape(-1, 3).astype("float32")
    return inputs, inputs @ np.float32([[1], [-2], [3]])


def make_model(optimizer, seed=0, **options):
    layers = [keras.layers.Dense(n, kernel_initializer=initial(seed)) for n in (2, 1)]
    model = keras.Sequential([keras.Input([3]), *layers])
    model.compile(optimizer, "mse", **options)
    return model


def initial(seed):
    return keras.initializers.RandomNormal(stddev=0.5, seed=seed)


def fit(model, ranks=None, batch=BATCH, **options):
    ranks = ranks or [hvd.rank()]
    size = batch * len(ranks)
    return model.fit(*data(ranks), batch_size=size, shuffle=False, verbose=0, **options).history


def flat(variables):
    return np.concatenate([np.ravel(variable.numpy()) for variable in variables])


def assert_same_everywhere(variables):
    rows = np.asarray(hvd.allgather(flat(variables)[None]))
    assert (rows == rows[0]).all()


def assert_equals_one_process(model, optimizer, ranks=None, batch=BATCH):
    alone = make_model(optimizer, jit_compile=False)
    fit(alone, ranks or range(hvd.size()), batch)
    np.testing.assert_allclose(flat(model.weights), flat(alone.weights), rtol=1e-4, atol=1e-5)


def case_fit_equals_one_process_with_the_whole_batch():
    def adam():
        return keras.optimizers.Adam(0.05, global_clipnorm=0.5)

    for options in MODES:
        model = make_model(hvd.DistributedOptimizer(adam()), **options)
        fit(model)
        assert_same_everywhere([*model.weights, *model.optimizer.variables])
        assert_equals_one_process(model, adam())


def case_sum_with_several_steps_in_one_execution():
    optimizer = tf_hvd.DistributedOptimizer(keras.optimizers.SGD(0.01), op=hvd.Sum)
    model = make_model(optimizer, jit_compile=True, steps_per_execution=2)
    fit(model)
    assert_equals_one_process(model, keras.optimizers.SGD(0.01 * hvd.size()))


def case_gradients_accumulate_over_passes():
    sgd = keras.optimizers.SGD
    optimizers = [hvd.DistributedOptimizer(sgd(0.05, gradient_accumulation_steps=2))]
    passes = {"backward_passes_per_step": 2, "average_aggregated_gradients": True}
    if ON_JAX:
        with pytest.raises(NotImplementedError, match="gradient_accumulation_steps"):
            tf_hvd.DistributedOptimizer(sgd(), **passes)
    else:
        optimizers.append(tf_hvd.DistributedOptimizer(sgd(0.05), **passes))
    for optimizer in optimizers:
        model = make_model(optimizer, jit_compile=True)
        fit(model)
        assert_equals_one_process(model, sgd(0.05), batch=2 * BATCH)


def case_embeddings_with_a_short_last_batch():
    """On TensorFlow their gradients are sparse, and the batch size is unknown when tracing."""
    for jit_compile in (False, True):
        layer = keras.layers.Embedding(hvd.size(), 1, embeddings_initializer="zeros")
        model = keras.Sequential([keras.Input([], dtype="int32"), layer])
        optimizer = hvd.DistributedOptimizer(keras.optimizers.SGD(1.0))
        model.compile(optimizer, lambda _, output: output, jit_compile=jit_compile)
        model.fit(np.full(5, hvd.rank()), np.zeros(5), batch_size=2, verbose=0)
        np.testing.assert_allclose(flat(model.weights), -3 / hvd.size(), rtol=1e-6)


def case_process_set():
    members = hvd.add_process_set(list(range(1, hvd.size())))
    optimizer = tf_hvd.DistributedOptimizer(keras.optimizers.SGD(0.05), process_set=members)
    model = make_model(optimizer, jit_compile=True)
    fit(model)
    ranks = members.ranks if members.included() else [0]
    assert_equals_one_process(model, keras.optimizers.SGD(0.05), ranks)
    hvd.remove_process_set(members)


def case_local_layers_stay_apart():
    model = make_model("sgd")
    optimizer = hvd.PartialDistributedOptimizer(model.optimizer, local_layers=model.layers[1])
    model.compile(optimizer, "mse", jit_compile=True)
    local = model.layers[1].weights
    fit(model, callbacks=[hvd.callbacks.BroadcastGlobalVariablesCallback(0, local_variables=local)])
    assert_same_everywhere(model.layers[0].weights)
    assert len(set(np.asarray(hvd.allgather(flat(local)[:1])))) == hvd.size()


def case_an_overflow_on_one_rank_skips_the_step_on_all():
    sgd, scaling = keras.optimizers.SGD, keras.optimizers.LossScaleOptimizer
    inputs, targets = (array[:BATCH] for array in data([hvd.rank()]))
    for optimizer in (
        scaling(hvd.DistributedOptimizer(sgd())),
        hvd.DistributedOptimizer(scaling(sgd())),
    ):
        model = make_model(optimizer, jit_compile=True)
        before = flat(model.weights)
        model.train_on_batch(inputs, targets + (np.inf if hvd.rank() == 0 else 0))
        assert (flat(model.weights) == before).all()
        model.train_on_batch(inputs, targets)
        assert (flat(model.weights) != before).any()
        assert_same_everywhere([*model.weights, *model.optimizer.variables])


def values_after_a_step(optimizer, grads, variables):
    """On JAX, Keras's loss scaling has only the stateless form."""
    optimizer.build(variables)
    if keras.backend.backend() == "jax":
        state, values = ([v.value for v in each] for each in (optimizer.variables, variables))
        return list(np.concatenate(optimizer.stateless_apply(state, grads, values)[0]))
    optimizer.apply(grads, variables)
    return list(flat(variables))


def case_an_overflow_in_a_local_layer_skips_the_step_on_all():
    shared, local = keras.Variable([1.0]), keras.Variable([1.0])
    optimizer = hvd.DistributedOptimizer(
        keras.optimizers.LossScaleOptimizer(keras.optimizers.SGD())
    )
    optimizer.register_local_var(local)
    scaled = keras.ops.convert_to_tensor([optimizer.initial_scale])
    grads = [scaled, scaled * (np.inf if hvd.rank() == 0 else 1)]
    assert values_after_a_step(optimizer, grads, [shared, local]) == [1, 1]


def case_exclusions_from_weight_decay_hold_under_loss_scaling():
    kept, decayed = keras.Variable([1.0], name="kept"), keras.Variable([1.0])
    inner = keras.optimizers.SGD(1.0, weight_decay=0.5)
    inner.exclude_from_weight_decay(var_names=["kept"])
    optimizer = hvd.DistributedOptimizer(keras.optimizers.LossScaleOptimizer(inner))
    assert values_after_a_step(optimizer, [keras.ops.zeros(1)] * 2, [kept, decayed]) == [1, 0.5]


def case_broadcast_and_metric_callbacks():
    optimizer = hvd.DistributedOptimizer(keras.optimizers.Adam(0.05))
    model = make_model(optimizer, seed=hvd.rank(), jit_compile=True)
    own = []
    callbacks = [
        hvd.callbacks.BroadcastGlobalVariablesCallback(hvd.size() - 1),
        keras.callbacks.LambdaCallback(on_epoch_end=lambda _, logs: own.append(logs["loss"])),
        hvd.callbacks.MetricAverageCallback(),
    ]
    history = fit(model, callbacks=callbacks)
    assert_same_everywhere([*model.weights, *model.optimizer.variables])
    losses = np.asarray(hvd.allgather(own))
    assert len(set(losses)) == hvd.size() and history["loss"] == [pytest.approx(losses.mean())]


def rates_of(callback, epochs):
    """The rate that each batch used, from its effect on a weight whose gradient is 1."""
    model = keras.Sequential([keras.Input([1]), keras.layers.Dense(1, use_bias=False)])
    model.compile(keras.optimizers.SGD(8.0), lambda _, output: output, jit_compile=True)
    model.set_weights([np.zeros((1, 1))])
    weights = [0]
    record = keras.callbacks.LambdaCallback(
        on_train_batch_end=lambda batch, logs: weights.append(record.model.get_weights()[0].item())
    )
    ones = np.ones((2, 1))
    model.fit(ones, ones, batch_size=1, epochs=epochs, verbose=0, callbacks=[callback, record])
    return pytest.approx(-np.diff(weights), rel=1e-5)


def case_learning_rate_callbacks():
    schedule, size = hvd.callbacks.LearningRateScheduleCallback, hvd.size()
    assert rates_of(schedule(4, 0.5, start_epoch=1, end_epoch=3), 4) == [8, 8, 4, 4, 2, 2, 2, 2]
    assert rates_of(schedule(4, lambda epoch: 1 + epoch, staircase=False), 2) == [4, 6, 8, 10]
    rising = [4 / size + (4 - 4 / size) * batch / 4 for batch in (1, 2, 3, 4, 4, 4)]
    assert rates_of(hvd.callbacks.LearningRateWarmupCallback(4, warmup_epochs=2), 3) == rising


def case_momentum_is_corrected_for_one_batch():
    for correct, expected in [(True, -1 - (2 * 0.5 + 2)), (False, -1 - (0.5 + 2))]:
        model = keras.Sequential([keras.Input([1]), keras.layers.Dense(1, use_bias=False)])
        model.compile(keras.optimizers.SGD(1.0, momentum=0.5), lambda _, output: output)
        model.set_weights([np.zeros((1, 1))])
        doubling = hvd.callbacks.LearningRateScheduleCallback(1, 2, momentum_correction=correct)
        model.fit(np.ones((1, 1)), np.ones((1, 1)), epochs=2, verbose=0, callbacks=[doubling])
        assert model.get_weights()[0].item() == expected


def case_a_saved_model_loads_with_or_without_hvdrun():
    path = Path(os.environ["SUITE_FOLDER"], f"rank{hvd.rank()}.keras")
    model = make_model(hvd.DistributedOptimizer(keras.optimizers.Adam(0.05)))
    assert type(model.optimizer).__name__ == "Adam"
    checkpoint = hvd.callbacks.BestModelCheckpoint(monitor="loss")
    checkpoint.filepath = str(path)
    fit(model, callbacks=[checkpoint])
    assert type(keras.saving.load_model(path).optimizer) is keras.optimizers.Adam

    loaded = hvd.load_model(path)
    assert (flat(loaded.optimizer.variables) == flat(model.optimizer.variables)).all()
    for each in (model, loaded):
        fit(each)
    np.testing.assert_allclose(flat(loaded.weights), flat(model.weights), rtol=1e-5)


def case_collectives_take_plain_values():
    size, rank = hvd.size(), hvd.rank()
    for module in (hvd, tf_hvd):
        assert module.allreduce(float(rank)) == (size - 1) / 2
        assert module.allreduce(1, op=hvd.Sum) == size
        assert module.broadcast(rank, size - 1) == size - 1
        assert np.asarray(module.allgather([rank])).tolist() == list(range(size))
        assert module.reducescatter(np.arange(size), op=hvd.Sum) == rank * size


def case_mistakes_are_explained():
    sgd = keras.optimizers.SGD()
    for message, call in [
        ("op=Average or op=Sum", lambda: hvd.DistributedOptimizer(sgd, op=hvd.Adasum)),
        ("already", lambda: hvd.DistributedOptimizer(hvd.DistributedOptimizer(sgd))),
        ("at least 1", lambda: tf_hvd.DistributedOptimizer(sgd, backward_passes_per_step=0)),
        ("filepath", lambda: fit(make_model(sgd), callbacks=[hvd.callbacks.BestModelCheckpoint()])),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    layer = keras.layers.BatchNormalization
    assert_a_missing_name_is_explained("hvdrun.keras", layer, "_moments", keras.__version__)
