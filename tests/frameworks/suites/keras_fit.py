"""Keras 3's optimizer wrapper, on the back end that KERAS_BACKEND names."""

import copy
import os
import zipfile
from pathlib import Path

import horovod.keras as hvd
import horovod.tensorflow.keras as tf_hvd
import keras
import numpy as np
import pytest
from keras.optimizers import SGD, Adam, LossScaleOptimizer

from tests.frameworks.suites.keras_models import (
    EAGER,
    MODES,
    ON_JAX,
    XLA,
    assert_close,
    assert_same_everywhere,
    assert_same_training,
    batches,
    fit,
    flat,
    make_model,
    shard,
    state_of,
)
from tests.frameworks.suites.private_names import assert_a_missing_name_is_explained

WHOLE = batches(6, 6, 6, 6)


def trained_alone(optimizer, items=WHOLE):
    model = make_model(optimizer, **EAGER)
    fit(model, items)
    return model


def case_fit_equals_one_process_with_the_whole_batch():
    def adam():
        return Adam(0.05, global_clipnorm=0.5)

    alone = trained_alone(adam())
    for options in MODES:
        model = make_model(hvd.DistributedOptimizer(adam()), **options)
        fit(model, shard(WHOLE))
        assert_same_training(model, alone)


def case_an_optimizer_that_has_trained_keeps_its_state():
    """The model is not compiled again, so Keras would go on with the step that it has traced."""

    def adam():
        rate = keras.optimizers.schedules.ExponentialDecay(0.1, 1, 0.8)
        inner = Adam(rate, use_ema=True, gradient_accumulation_steps=2)
        return LossScaleOptimizer(inner, dynamic_growth_steps=2)

    optimizer = adam()
    model, alone = make_model(optimizer, **XLA), make_model(adam(), **EAGER)
    for each in (model, alone):
        fit(each, WHOLE[:3])
    before = state_of(model)
    assert hvd.DistributedOptimizer(optimizer) is optimizer
    assert (state_of(model) == before).all()
    fit(model, shard(WHOLE))
    fit(alone, WHOLE)
    assert_same_training(model, alone)


def case_sum_with_several_steps_in_one_execution():
    optimizer = tf_hvd.DistributedOptimizer(SGD(0.01), op=hvd.Sum)
    model = make_model(optimizer, **XLA, steps_per_execution=2)
    fit(model, shard(WHOLE))
    assert_close(flat(model.weights), flat(trained_alone(SGD(0.01 * hvd.size())).weights))


def values_after_a_step(optimizer, grads, variables):
    """On JAX, Keras's loss scaling has only the stateless form."""
    if not optimizer.built:
        optimizer.build(variables)
    if ON_JAX:
        state, values = ([v.value for v in each] for each in (optimizer.variables, variables))
        return list(np.concatenate(optimizer.stateless_apply(state, grads, values)[0], axis=None))
    optimizer.apply(grads, variables)
    return list(flat(variables))


def case_wrapping_twice_reduces_once():
    def summing(optimizer):
        return hvd.DistributedOptimizer(optimizer, op=hvd.Sum)

    for optimizer in (
        summing(summing(SGD(1.0))),
        summing(hvd.DistributedOptimizer(SGD(1.0))),
        summing(LossScaleOptimizer(summing(SGD(1.0)), initial_scale=1.0)),
        LossScaleOptimizer(summing(SGD(1.0)), initial_scale=1.0),
    ):
        step = values_after_a_step(optimizer, [-keras.ops.ones(1)], [keras.Variable([0.0])])
        assert step == [hvd.size()]


def case_an_optimizer_can_be_the_template_of_several_or_be_copied():
    template = SGD(lambda: 1.0, weight_decay=0.5)
    template.exclude_from_weight_decay(var_names=["kept"])
    optimizers = [hvd.DistributedOptimizer(template, op=op) for op in (hvd.Sum, hvd.Average)]
    optimizers.append(copy.deepcopy(hvd.DistributedOptimizer(SGD(1.0), op=hvd.Sum)))
    for optimizer, step in zip(optimizers, (hvd.size(), 1, hvd.size()), strict=True):
        # On PyTorch, Keras fails unless some variable is decayed.
        weights = [keras.Variable([1.0], name="kept"), keras.Variable([0.0])]
        after = values_after_a_step(optimizer, [-keras.ops.ones(1)] * 2, weights)
        assert after == [1 + step, step]


def case_adasum_merges_the_updates_of_the_ranks():
    """Each rank's update is that of a plain optimizer on its own data."""

    def sgd(is_scaled):
        # Not Adam: its first updates can cancel, and Adasum then follows the rounding error.
        inner = SGD(0.05, momentum=0.9, global_clipnorm=0.5)
        return LossScaleOptimizer(inner, 4.0) if is_scaled else inner

    own = shard(WHOLE[:2])
    alone = make_model(sgd(False), **EAGER)
    for batch in own:
        before = alone.get_weights()
        alone.train_on_batch(*batch)
        pairs = zip(before, alone.get_weights(), strict=True)
        alone.set_weights(
            [old + np.asarray(hvd.allreduce(new - old, op=hvd.Adasum)) for old, new in pairs]
        )
    for is_scaled, options in [(False, EAGER), (True, XLA)]:
        model = make_model(hvd.DistributedOptimizer(sgd(is_scaled), op=hvd.Adasum), **options)
        fit(model, own)
        assert_same_everywhere(flat(model.weights))
        assert_close(flat(model.weights), flat(alone.weights))


def case_gradients_meet_by_variable():
    """Each rank lists its own head only, or all heads in an order of its own."""
    size, rank = hvd.size(), hvd.rank()
    for lists_all in (False, True):
        *heads, unused = [keras.Variable(1.0) for _ in range(size + 1)]
        optimizer = hvd.DistributedOptimizer(SGD(1.0, weight_decay=0.5))
        optimizer.build([*heads, unused])
        others = [(None, head) for head in (unused, *heads) if head is not heads[rank]]
        gradient = keras.ops.convert_to_tensor(float(size * 10**rank))
        optimizer.apply_gradients([(gradient, heads[rank]), *others * lists_all])
        assert_close(flat([*heads, unused]), [0.5 - 10**r for r in range(size)] + [1])


def case_each_rank_fits_a_head_of_its_own():
    class Heads(keras.Model):
        def __init__(self):
            super().__init__()
            self.heads = [self.add_weight((), "ones") for _ in range(hvd.size())]

        def call(self, x):
            return x * self.heads[hvd.rank()]

    model = Heads()
    model.compile(hvd.DistributedOptimizer(SGD(1.0)), lambda _, output: output, **XLA)
    fit(model, [(np.full((1, 1), hvd.size() * 10.0 ** hvd.rank(), "f"), np.zeros((1, 1), "f"))])
    assert_close(flat(model.weights), [1 - 10**rank for rank in range(hvd.size())])


def case_gradients_accumulate_over_passes():
    optimizers = [hvd.DistributedOptimizer(SGD(0.05, gradient_accumulation_steps=2))]
    passes = {"backward_passes_per_step": 2, "average_aggregated_gradients": True}
    if ON_JAX:
        with pytest.raises(NotImplementedError, match="gradient_accumulation_steps"):
            tf_hvd.DistributedOptimizer(SGD(), **passes)
    else:
        optimizers.append(tf_hvd.DistributedOptimizer(SGD(0.05), **passes))
    alone = trained_alone(SGD(0.05), batches(12, 12))
    for optimizer in optimizers:
        model = make_model(optimizer, **XLA)
        fit(model, shard(WHOLE))
        assert_close(flat(model.weights), flat(alone.weights))


def case_embeddings_with_lengths_that_differ_by_rank():
    """On TensorFlow their gradients are sparse. The last batch is short, and one rank has more."""
    size, rank = hvd.size(), hvd.rank()
    for jit_compile in (False, XLA["jit_compile"]):
        layer = keras.layers.Embedding(size, 1, embeddings_initializer="zeros")
        model = keras.Sequential([keras.Input([None], dtype="int32"), layer])
        optimizer = hvd.DistributedOptimizer(SGD(1.0))
        model.compile(optimizer, lambda _, output: output, jit_compile=jit_compile)
        tokens = np.full((3 if rank else 5, 1 + rank), rank)
        model.fit(tokens, np.zeros(len(tokens)), batch_size=2, verbose=0)
        # A rank's share of a step is its share of that step's samples.
        first, others = 1 / size + 2 / (size + 1) + 1, 1 / size + 1 / (size + 1)
        assert_close(-flat(model.weights), [first] + [others] * (size - 1))


def case_process_set():
    members = hvd.add_process_set(list(range(1, hvd.size())))
    model = make_model(tf_hvd.DistributedOptimizer(SGD(0.05), process_set=members), **XLA)
    own = slice(members.rank(), None, members.size()) if members.included() else slice(1)
    fit(model, [(x[own], y[own]) for x, y in WHOLE])
    seen = WHOLE if members.included() else [(x[own], y[own]) for x, y in WHOLE]
    assert_close(flat(model.weights), flat(trained_alone(SGD(0.05), seen).weights))
    hvd.remove_process_set(members)


def case_an_overflow_on_one_rank_skips_the_step_on_all():
    inputs, targets = shard(WHOLE)[0]
    for optimizer in (
        LossScaleOptimizer(hvd.DistributedOptimizer(SGD())),
        hvd.DistributedOptimizer(LossScaleOptimizer(SGD())),
    ):
        model = make_model(optimizer, **XLA)
        before = flat(model.weights)
        model.train_on_batch(inputs, targets + (np.inf if hvd.rank() == 0 else 0))
        assert (flat(model.weights) == before).all()
        model.train_on_batch(inputs, targets)
        assert (flat(model.weights) != before).any()
        assert_same_everywhere(state_of(model))


def case_an_overflow_in_a_local_layer_skips_the_step_on_all():
    shared, local = keras.Variable([1.0]), keras.Variable([1.0])
    optimizer = hvd.DistributedOptimizer(LossScaleOptimizer(SGD()))
    optimizer.register_local_var(local)
    scaled = keras.ops.convert_to_tensor([optimizer.initial_scale])
    grads = [scaled, scaled * (np.inf if hvd.rank() == 0 else 1)]
    assert values_after_a_step(optimizer, grads, [shared, local]) == [1, 1]


def case_exclusions_from_weight_decay_hold_under_loss_scaling():
    kept, decayed = keras.Variable([1.0], name="kept"), keras.Variable([1.0])
    inner = SGD(1.0, weight_decay=0.5)
    inner.exclude_from_weight_decay(var_names=["kept"])
    optimizer = hvd.DistributedOptimizer(LossScaleOptimizer(inner))
    assert values_after_a_step(optimizer, [keras.ops.zeros(1)] * 2, [kept, decayed]) == [1, 0.5]


def case_bfloat16_compression_keeps_the_range_of_float32():
    optimizer = hvd.DistributedOptimizer(SGD(1.0), compression=hvd.Compression.bf16)
    grads = [keras.ops.convert_to_tensor([-(2.0**20) - 1])]
    assert values_after_a_step(optimizer, grads, [keras.Variable([0.0])]) == [2**20]


def case_a_saved_model_loads_with_or_without_hvdrun():
    path = Path(os.environ["SUITE_FOLDER"], f"rank{hvd.rank()}.keras")
    model = make_model(hvd.DistributedOptimizer(SGD(0.01, momentum=0.9), op=hvd.Sum), **EAGER)
    assert type(model.optimizer).__name__ == "SGD"
    checkpoint = hvd.callbacks.BestModelCheckpoint(monitor="loss")
    checkpoint.filepath = str(path)
    fit(model, shard(WHOLE), callbacks=[checkpoint])
    plain = keras.saving.load_model(path)
    assert type(plain.optimizer) is type(SGD())

    loaded, wrapped_again = hvd.load_model(path), hvd.load_model(path)
    hvd.DistributedOptimizer(wrapped_again.optimizer, op=hvd.Sum)
    assert (state_of(loaded) == state_of(model)).all()
    for each in (model, loaded, wrapped_again):
        fit(each, shard(WHOLE))
        assert_same_training(each, model)


def case_a_saved_folder_keeps_the_op_under_loss_scaling():
    optimizer = LossScaleOptimizer(hvd.DistributedOptimizer(SGD(1.0), op=hvd.Sum), 1.0)
    model = make_model(optimizer, **EAGER)
    optimizer.build(model.trainable_weights)
    path = Path(os.environ["SUITE_FOLDER"], f"folder{hvd.rank()}")
    model.save(path, zipped=False)
    loaded = hvd.load_model(path)
    weights = loaded.trainable_weights
    grads = [-keras.ops.ones(weight.shape) for weight in weights]
    after = values_after_a_step(loaded.optimizer, grads, weights)
    assert_close(after, flat(model.weights) + hvd.size())


@keras.saving.register_keras_serializable("suite")
class Pair(keras.Model):
    """Like a GAN, it has optimizers beside `optimizer`. One belongs to a nested model."""

    def __init__(self, nested, **options):
        super().__init__(**options)
        self.nested = nested
        self.built = True

    def compile(self, first, second):
        super().compile()
        self.first, self.others = first, [second]
        for optimizer in self.optimizers():
            optimizer.build(self.trainable_weights)

    def optimizers(self):
        return [self.first, *self.others, self.nested.optimizer]

    def get_config(self):
        return {"nested": keras.saving.serialize_keras_object(self.nested)}

    @classmethod
    def from_config(cls, config):
        return cls(keras.saving.deserialize_keras_object(config["nested"]))

    def get_compile_config(self):
        return {"two": [keras.optimizers.serialize(each) for each in self.optimizers()[:2]]}

    def compile_from_config(self, config):
        self.compile(*map(keras.optimizers.deserialize, config["two"]))


def case_a_saved_model_keeps_all_its_optimizers_distributed():
    def summing():
        return hvd.DistributedOptimizer(SGD(1.0), op=hvd.Sum)

    own, total = hvd.rank() + 1, sum(range(1, hvd.size() + 1))
    path = Path(os.environ["SUITE_FOLDER"], f"pair{hvd.rank()}.keras")
    for (first, second, nested), steps in [
        ((SGD(1.0), summing(), summing()), [own, total, total]),
        ((summing(), SGD(1.0), SGD(1.0)), [total, own, own]),
        ((SGD(1.0), SGD(1.0), SGD(1.0)), [total / hvd.size()] * 3),
    ]:
        model = Pair(make_model(nested, **EAGER))
        model.compile(first, second)
        model.save(path)
        loaded = hvd.load_model(path)
        weights = loaded.trainable_weights
        grads = [-own * keras.ops.ones(weight.shape) for weight in weights]
        for optimizer, step in zip(loaded.optimizers(), steps, strict=True):
            loaded.set_weights(model.get_weights())
            after = values_after_a_step(optimizer, grads, weights)
            assert_close(after, flat(model.weights) + step)


def case_a_saved_model_keeps_a_nested_models_local_layers_and_an_unused_optimizer_plain():
    path = Path(os.environ["SUITE_FOLDER"], f"nested{hvd.rank()}.keras")
    nested = make_model(SGD(0.1), **EAGER)
    hvd.PartialDistributedOptimizer(nested.optimizer, local_layers=nested.layers[1])
    pair = Pair(nested)
    pair.compile(hvd.DistributedOptimizer(SGD(1.0)), SGD(1.0))
    pair.save(path)
    assert type(hvd.load_model(path).optimizer) is type(keras.optimizers.RMSprop())
    keras.Sequential([keras.Input([3]), nested, keras.layers.Dense(1)]).save(path)
    loaded = hvd.load_model(path).layers[0]
    for each in (nested, loaded):
        fit(each, shard(WHOLE))
    assert_close(flat(loaded.weights), flat(nested.weights))


def case_a_saved_model_keeps_its_local_layers():
    path = Path(os.environ["SUITE_FOLDER"], f"local{hvd.rank()}.keras")
    model = make_model(SGD(0.1), **EAGER)
    options = {"local_layers": model.layers[1], "scale_local_gradients": False}
    hvd.PartialDistributedOptimizer(model.optimizer, **options)
    model.save(path)  # The optimizer is not built, so it does not know the variables yet.
    loaded = hvd.load_model(path)
    for each in (model, loaded):
        fit(each, shard(WHOLE))
    assert_close(flat(loaded.weights), flat(model.weights))


def case_a_saved_model_keeps_its_process_set_or_refuses_to_train():
    paths = [Path(os.environ["SUITE_FOLDER"], f"set{rank}.keras") for rank in range(hvd.size())]
    path, (x, y) = paths[hvd.rank()], shard(WHOLE)[0]
    first = tf_hvd.add_process_set([0])
    model = make_model(tf_hvd.DistributedOptimizer(SGD(0.1), process_set=first), **EAGER)
    model.optimizer.build(model.trainable_weights)
    model.save(path)
    loaded = hvd.load_model(path)
    for each in (model, loaded):
        each.train_on_batch(x, y)
    assert_close(flat(loaded.weights), flat(model.weights))
    hvd.barrier()
    if hvd.rank() > 0:
        with pytest.raises(ValueError, match=r"a member of the process set \[0\].* is not one"):
            fit(hvd.load_model(paths[0]), WHOLE)
    hvd.barrier()

    hvd.remove_process_set(first)
    hvd.load_model(path).save(path)  # Saving it again must not hide the loss.
    loaded = hvd.load_model(path)
    loaded.predict_on_batch(x)
    weights = loaded.trainable_weights
    for train in (
        lambda: fit(loaded, WHOLE),
        lambda: loaded.train_on_batch(x, y),
        lambda: loaded.optimizer.apply([keras.ops.ones(w.shape) for w in weights], weights),
    ):
        with pytest.raises(ValueError, match=r"process set \[0\], which this job does not have"):
            train()
    hvd.DistributedOptimizer(loaded.optimizer)
    fit(loaded, shard(WHOLE))
    assert_same_everywhere(state_of(loaded))


def case_a_model_saved_by_the_first_release_goes_on_training():
    """Commit 4760dfd wrote it with Keras 3.9, after four steps of Adam, and saved no `op`."""
    path = Path(__file__).parents[1] / "data" / "first_release.keras"
    loaded, plain = hvd.load_model(path), keras.saving.load_model(path)
    assert loaded.optimizer.iterations.numpy() == 4
    fit(loaded, shard(WHOLE))
    fit(plain, WHOLE)
    assert_same_training(loaded, plain)


def case_settings_of_format_version_1_are_restored():
    path = Path(os.environ["SUITE_FOLDER"], f"version1.{hvd.rank()}.keras")
    model = make_model(SGD(0.1), **EAGER)
    model.save(path)
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr(
            "assets/optimizer/hvdrun.json",
            '{"version": 1, "op": "sum", "sparse_as_dense": false, "passes": 1, '
            '"gradient_predivide_factor": 1.0, "average_passes": false, "drift_check": true}',
        )
    loaded = hvd.load_model(path)
    hvd.DistributedOptimizer(model.optimizer, op=hvd.Sum)
    for each in (model, loaded):
        fit(each, shard(WHOLE))
    assert_close(flat(loaded.weights), flat(model.weights))


def case_collectives_take_plain_values():
    size, rank = hvd.size(), hvd.rank()
    for module in (hvd, tf_hvd):
        assert module.allreduce(float(rank)) == (size - 1) / 2
        assert module.allreduce(1, op=hvd.Sum) == size
        assert module.broadcast(rank, size - 1) == size - 1
        assert np.asarray(module.allgather([rank])).tolist() == list(range(size))
        assert module.reducescatter(np.arange(size), op=hvd.Sum) == rank * size


def case_mistakes_are_explained():
    sgd, nowhere = SGD(), hvd.callbacks.BestModelCheckpoint()
    for message, call in [
        ("op=Average, op=Sum or op=Adasum", lambda: hvd.DistributedOptimizer(sgd, op=hvd.Max)),
        ("use_ema", lambda: hvd.DistributedOptimizer(SGD(use_ema=True), op=hvd.Adasum)),
        (
            "takes no",
            lambda: tf_hvd.DistributedOptimizer(sgd, op=hvd.Adasum, backward_passes_per_step=2),
        ),
        ("an optimizer of Keras 3", lambda: hvd.DistributedOptimizer("sgd")),
        ("at least 1", lambda: tf_hvd.DistributedOptimizer(sgd, backward_passes_per_step=0)),
        ("filepath", lambda: fit(make_model(sgd), WHOLE, callbacks=[nowhere])),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    layer = keras.layers.BatchNormalization
    assert_a_missing_name_is_explained("hvdrun.keras", layer, "_moments", keras.__version__)
