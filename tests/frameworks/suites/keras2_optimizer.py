"""The optimizer wrapper on Keras 2, for new and legacy optimizers."""

import horovod.tensorflow as tf_hvd
import horovod.tensorflow.keras as hvd
import numpy as np
import pytest
import tensorflow as tf
import tf_keras as keras
from tf_keras.mixed_precision import LossScaleOptimizer

from tests.frameworks.suites.keras2_models import (
    EAGER,
    GRAPH,
    KINDS,
    XLA,
    assert_same_training,
    fit,
    make_model,
    path_for,
    state_of,
    trained_alone,
)
from tests.frameworks.suites.keras_models import (
    assert_close,
    assert_same_everywhere,
    batches,
    flat,
    shard,
)

WHOLE = batches(7, 6, 6, 5)
NEW, LEGACY = KINDS


def case_fit_equals_one_process_with_the_whole_batch():
    for kind, options in [(NEW, XLA), (LEGACY, GRAPH), (NEW, EAGER)]:
        model = make_model(hvd.DistributedOptimizer(kind.Adam(0.05, clipnorm=0.5)), **options)
        fit(model, shard(WHOLE))
        assert_same_training(model, trained_alone(kind.Adam(0.05, clipnorm=0.5), WHOLE))


def case_gradients_are_reduced_once_however_they_are_made():
    total = sum(range(hvd.size() + 1))

    def plain_tape(optimizer, loss, weight):
        with tf.GradientTape() as tape:
            value = loss()
        optimizer.apply_gradients(zip(tape.gradient(value, [weight]), [weight], strict=True))

    def distributed_tape(optimizer, loss, weight):
        with tf_hvd.DistributedGradientTape(tf.GradientTape(), op=hvd.Sum) as tape:
            value = loss()
        optimizer.apply_gradients([(tape.gradient(value, weight) * 1.0, weight)])

    def clipped(optimizer, loss, weight):
        """The bound lets any one rank's gradient pass, and not their sum."""
        ((grad, _),) = optimizer.compute_gradients(loss, [weight])
        optimizer.apply_gradients([(tf.maximum(grad, -hvd.size()) * total / hvd.size(), weight)])

    def minimized(optimizer, loss, weight):
        optimizer.minimize(loss, [weight])

    for kind in KINDS:
        for step in (plain_tape, distributed_tape, clipped, minimized):
            for passes in (1, 2):
                weight = tf.Variable(0.0)
                optimizer = tf_hvd.DistributedOptimizer(
                    kind.SGD(1.0), op=hvd.Sum, backward_passes_per_step=passes
                )
                for _ in range(passes):
                    assert weight.numpy() == 0
                    step(optimizer, lambda w=weight: -w * (hvd.rank() + 1), weight)
                assert weight.numpy() == passes * total, (kind, step, passes)
                assert optimizer.iterations.numpy() == passes


def case_mixed_precision_skips_a_step_on_all_ranks():
    inputs, targets = shard(WHOLE)[0]
    for optimizer in (
        LossScaleOptimizer(hvd.DistributedOptimizer(NEW.SGD()), initial_scale=8),
        hvd.DistributedOptimizer(LossScaleOptimizer(LEGACY.SGD(), initial_scale=8)),
    ):
        model = make_model(optimizer, dtype="mixed_float16")
        before = flat(model.weights)
        model.train_on_batch(inputs, targets + (np.inf if hvd.rank() == 0 else 0))
        assert (flat(model.weights) == before).all() and optimizer.loss_scale == 4
        model.train_on_batch(inputs, targets)
        assert_same_everywhere(state_of(model))
        expected = flat(trained_alone(NEW.SGD(), WHOLE[:1]).weights)
        np.testing.assert_allclose(flat(model.weights) - before, expected - before, atol=1e-4)


def case_a_masked_loss_of_an_embedding_is_that_of_all_valid_elements():
    """The gradients are sparse, and in the last batch the first rank has no valid element."""

    def trained(optimizer, data, callbacks=()):
        start = keras.initializers.RandomNormal(seed=1)
        table = keras.layers.Embedding(4, 4, start, mask_zero=True)
        model = keras.Sequential([keras.Input([3], dtype="int32"), table])
        loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
        model.compile(optimizer, loss)
        return model, fit(model, data, callbacks=list(callbacks))["loss"]

    tokens = np.int32([[1, 2, 3], [2, 0, 0], [3, 1, 2], [1, 0, 0], [2, 3, 0]])
    padded = np.int32([[1, 2, 0]] + [[0, 0, 0]] * (hvd.size() - 1))
    whole = [(tokens, tokens), (padded, padded)]
    average = hvd.callbacks.MetricAverageCallback()
    model, losses = trained(hvd.DistributedOptimizer(LEGACY.Adam(0.1)), shard(whole), [average])
    alone, expected = trained(LEGACY.Adam(0.1), whole)
    assert_same_training(model, alone)
    assert_close(losses, expected)


class Branching(keras.Model):
    """Its `call` needs AutoGraph, and its step builds the model."""

    def __init__(self, seed):
        super().__init__()
        self.layer = keras.layers.Dense(1, kernel_initializer=keras.initializers.HeNormal(seed + 1))

    def call(self, x):
        if tf.reduce_max(x) > 100:
            x = x / 100
        return self.layer(x)

    def train_step(self, data):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean((self(data[0]) - data[1]) ** 2)
        grads = tape.gradient(loss, self.trainable_variables)
        self.optimizer.apply_gradients(zip(grads, self.trainable_variables))  # noqa: B905
        return {"loss": loss}


def case_a_train_step_of_the_users():
    model, alone = Branching(hvd.rank()), Branching(0)
    model.compile(hvd.DistributedOptimizer(NEW.SGD(0.1)))
    alone.compile(NEW.SGD(0.1), **EAGER)
    data = tf.data.Dataset.from_generator(
        lambda: shard(WHOLE), output_signature=(tf.TensorSpec([None, 3]), tf.TensorSpec([None, 1]))
    )
    fit(model, data, callbacks=[hvd.callbacks.BroadcastGlobalVariablesCallback(0)])
    fit(alone, WHOLE)
    assert_same_training(model, alone)


def case_sync_batch_normalisation_trains_and_is_saved():
    def trained(layer, optimizer, data):
        first, last = make_model(NEW.SGD()).layers
        model = keras.Sequential([keras.Input([3]), first, layer, keras.layers.ELU(), last])
        model.compile(optimizer, "mse")
        fit(model, data)
        return model

    optimizer = hvd.DistributedOptimizer(NEW.SGD(0.1))
    model = trained(tf_hvd.SyncBatchNormalization(), optimizer, shard(WHOLE))
    assert_same_training(model, trained(keras.layers.BatchNormalization(), NEW.SGD(0.1), WHOLE))
    for name in ("sync.h5", "sync") if hvd.rank() == 0 else ():
        model.save(path_for(name))
        assert type(hvd.load_model(path_for(name)).layers[1]) is tf_hvd.SyncBatchNormalization


def case_a_saved_model_loads_with_or_without_hvdrun():
    for name, kind, scale in [
        ("new.keras", NEW, lambda o: o),
        ("scaled.keras", NEW, LossScaleOptimizer),
        ("new.h5", NEW, lambda o: o),
        ("legacy.h5", LEGACY, LossScaleOptimizer),
        ("folder", NEW, lambda o: o),
    ]:
        optimizer = hvd.DistributedOptimizer(scale(kind.SGD(0.01)), op=hvd.Sum)
        model = make_model(optimizer, **EAGER)
        checkpoint = hvd.callbacks.BestModelCheckpoint(monitor="loss", filepath=path_for(name))
        fit(model, shard(WHOLE[:1]), callbacks=[checkpoint])
        plain = keras.models.load_model(path_for(name)).optimizer
        assert type(getattr(plain, "inner_optimizer", plain)) is kind.SGD
        loaded = hvd.load_model(path_for(name), legacy_opts=kind is LEGACY)
        loaded.run_eagerly = True
        for each in (model, loaded):
            each.train_on_batch(*shard(WHOLE)[1])
        assert_close(flat(loaded.weights), flat(model.weights), name)


@keras.saving.register_keras_serializable("suite")
class WithMoreOptimizers(keras.Model):
    """`second` is in the file, and `private` is not."""

    def __init__(self, **options):
        super().__init__(**options)
        self.private = NEW.SGD(1.0)

    def call(self, x):
        return x

    def compile(self, second):
        super().compile()
        self.second = second

    def get_compile_config(self):
        return {"second": keras.optimizers.serialize(self.second)}

    def compile_from_config(self, config):
        self.compile(keras.optimizers.deserialize(config["second"]))


def case_a_saved_model_gets_every_optimizer_in_the_file_distributed():
    model = WithMoreOptimizers()
    model(np.ones(1))
    model.compile(hvd.DistributedOptimizer(NEW.SGD(1.0)))
    model.save(path_for("more.keras"))
    loaded = hvd.load_model(path_for("more.keras"))
    for optimizer, step in [(loaded.second, (hvd.size() - 1) / 2), (loaded.private, hvd.rank())]:
        weight = tf.Variable(0.0)
        optimizer.apply_gradients([(tf.constant(-float(hvd.rank())), weight)])
        assert_close(weight.numpy(), step)


def case_a_saved_model_keeps_its_local_variables_and_its_process_set():
    batch, first = shard(WHOLE)[1], hvd.add_process_set([0])
    for name, options in [
        ("local.keras", {"scale_local_gradients": False}),
        ("local", {}),
        ("local.h5", {}),
        ("set.h5", {"process_set": first}),
    ]:
        model = make_model(hvd.DistributedOptimizer(NEW.SGD(0.1), **options), **EAGER)
        model.optimizer.register_local_var(model.layers[1].kernel)
        model.train_on_batch(*batch)
        model.save(path_for(name))
        loaded = hvd.load_model(path_for(name))
        loaded.run_eagerly = True
        for each in (model, loaded):
            each.train_on_batch(*batch)
        assert_close(flat(loaded.weights), flat(model.weights), name)
    hvd.remove_process_set(first)
    loaded = hvd.load_model(path_for("set.h5"))
    loaded.predict_on_batch(batch[0])
    with pytest.raises(ValueError, match=r"process set \[0\], which this job does not have"):
        loaded.train_on_batch(*batch)


def case_a_forgotten_broadcast_raises_on_every_rank():
    long = shard(batches(*[6] * 40))
    model = make_model(hvd.DistributedOptimizer(NEW.SGD(0.01)), hvd.rank(), steps_per_execution=5)
    with pytest.raises(hvd.ReplicaDriftError, match=r"to2/kernel.*steps 0 and 20.*not broadcast"):
        fit(model, long)
    model = make_model(hvd.DistributedOptimizer(LEGACY.SGD(0.01)), hvd.rank())
    with pytest.raises(hvd.ReplicaDriftError, match="steps 0 and 16"):
        for x, y in long:
            model.train_on_batch(x, y)
