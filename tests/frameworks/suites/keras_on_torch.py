"""What Keras offers only on PyTorch: its own optimizer classes, modules, loaders and train_step."""

import os
from pathlib import Path

import horovod.keras as hvd
import horovod.tensorflow.keras as tf_hvd
import horovod.torch
import keras
import numpy as np
import pytest
import torch
from keras.optimizers import SGD, Adam
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

from tests.frameworks.suites.keras_models import (
    EAGER,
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

WHOLE = batches(7, 6, 1)
# Keras replaces all but the last by classes of its own for PyTorch.
KINDS = [
    "Adadelta",
    "Adagrad",
    "Adam",
    "Adamax",
    "AdamW",
    "Lion",
    "Nadam",
    "RMSprop",
    "SGD",
    "Lamb",
]


def broadcast():
    return [hvd.callbacks.BroadcastGlobalVariablesCallback(0)]


def case_each_optimizer_class_trains_saves_and_loads():
    path = Path(os.environ["SUITE_FOLDER"], f"kind{hvd.rank()}.keras")
    for kind in (getattr(keras.optimizers, name) for name in KINDS):
        model = make_model(hvd.DistributedOptimizer(kind(0.05)), hvd.rank(), **EAGER)
        alone = make_model(kind(0.05), **EAGER)
        assert isinstance(model.optimizer, type(alone.optimizer))
        fit(model, shard(WHOLE), callbacks=broadcast())
        model.save(path)
        assert type(keras.saving.load_model(path).optimizer) is type(alone.optimizer)
        model = hvd.load_model(path)
        fit(model, shard(WHOLE))
        fit(alone, WHOLE, epochs=2)
        assert_same_training(model, alone, kind.__name__)


def case_torch_compile_with_a_masked_loss_and_uneven_data():
    def trained(optimizer, data, **options):
        keras.utils.set_random_seed(0)
        table = keras.layers.Embedding(4, 4, mask_zero=True)
        model = keras.Sequential([keras.Input([3], dtype="int32"), table])
        model.compile(optimizer, keras.losses.SparseCategoricalCrossentropy(True), **options)
        fit(model, data)
        return model

    graphs = []

    def compiler(graph, _):
        graphs.append(graph)
        return graph

    tokens = np.int32([[1, 2, 3], [2, 0, 0], [3, 1, 2], [1, 0, 0], [2, 3, 0]])
    whole = [(tokens, tokens), (tokens[::-1].copy(), tokens)]
    before = torch.compiler.get_default_backend()
    torch.compiler.set_default_backend(compiler)
    try:
        data = shard(whole) if hvd.rank() else shard(whole)[:1]
        model = trained(hvd.DistributedOptimizer(Adam(0.1)), data, jit_compile=True)
    finally:
        torch.compiler.set_default_backend(before)
    assert any("embedding" in graph.code for graph in graphs)
    rest = np.arange(5) % hvd.size() != hvd.size() - 1  # The rows that rank 0 does not have.
    alone = trained(Adam(0.1), [whole[0], (whole[1][0][rest], whole[1][1][rest])], **EAGER)
    assert_same_training(model, alone)


def dataset_of(items):
    return TensorDataset(*(torch.tensor(np.concatenate(each)) for each in zip(*items, strict=True)))


def case_a_data_loader_with_a_distributed_sampler():
    """Keras gives the sampler its epoch, so the order changes, and one process sees the same."""
    size, rank, data = hvd.size(), hvd.rank(), dataset_of(batches(18))
    model = make_model(hvd.DistributedOptimizer(Adam(0.05)), rank, **XLA)
    loader = DataLoader(data, 2, sampler=DistributedSampler(data, size, rank))
    fit(model, loader, epochs=2, callbacks=broadcast())
    alone = make_model(Adam(0.05), **EAGER)
    fit(alone, DataLoader(data, 2 * size, sampler=DistributedSampler(data, 1, 0)), epochs=2)
    assert_same_training(model, alone)


class Stream(torch.utils.data.IterableDataset):
    def __init__(self, items):
        self.items = items

    def __iter__(self):
        return iter(self.items)


def case_a_stream_of_unknown_length_that_is_empty_on_some_ranks():
    """Only the last rank has the batches of one row. The others have no batch to build from."""
    for whole, workers in [(WHOLE, 1), (batches(1, 1), 0)]:
        optimizer = hvd.DistributedOptimizer(Adam(0.05))
        model = make_model(optimizer, hvd.rank(), **EAGER, metrics=["mae"], steps_per_execution=2)
        callbacks = [*broadcast(), hvd.callbacks.MetricAverageCallback()]
        loader = DataLoader(Stream(shard(whole)), None, num_workers=workers)
        history = fit(model, loader, epochs=2, callbacks=callbacks)
        alone = make_model(Adam(0.05), **EAGER, metrics=["mae"])
        assert_close(history["mae"], fit(alone, whole, epochs=2)["mae"])
        assert_same_training(model, alone)


def case_a_rank_without_data_cannot_build_a_model():
    model = make_model(hvd.DistributedOptimizer(SGD()), is_lazy=True, **EAGER)
    with pytest.raises(ValueError, match="no batch to build the model from"):
        fit(model, DataLoader(Stream([]), None))


def step(model, part, optimizer, loss):
    model.zero_grad()
    loss.backward()
    with torch.no_grad():
        optimizer.apply([v.value.grad for v in part.trainable_weights], part.trainable_weights)


class Adversaries(keras.Model):
    """The generator's loss depends on the critic's update, as in a GAN."""

    def __init__(self, seed, wrap):
        super().__init__()
        self.generator, self.critic = (make_model(SGD(), seed + i) for i in range(2))
        self.optimizers = [wrap(Adam(0.05)), wrap(Adam(0.05))]

    def call(self, x):
        return self.critic(x * self.generator(x))

    def train_step(self, data):
        parts = self.critic, self.generator
        for part, optimizer, sign in zip(parts, self.optimizers, (1, -1), strict=True):
            loss = sign * ((self(data[0]) - data[1]) ** 2).mean()
            step(self, part, optimizer, loss)
        return {"loss": loss}


def case_a_train_step_with_two_optimizers_and_uneven_data():
    model, alone = Adversaries(hvd.rank(), hvd.DistributedOptimizer), Adversaries(0, lambda o: o)
    model.compile(**XLA)
    alone.compile(**EAGER)
    fit(model, shard(WHOLE), epochs=2, callbacks=broadcast())
    fit(alone, WHOLE, epochs=2)
    assert_same_everywhere(flat(model.weights))
    assert_close(flat(model.weights), flat(alone.weights))


def case_a_layer_that_is_built_after_the_broadcast_raises():
    model = Adversaries(0, hvd.DistributedOptimizer)
    start = keras.initializers.Constant(1 + hvd.rank())
    model.critic = keras.Sequential([keras.layers.Dense(1, kernel_initializer=start)])
    model.call = model.generator.call
    model.train_step = lambda data: {
        "loss": step(model, model.critic, model.optimizers[0], model.critic(data[0]).mean()) or 0
    }
    model.compile(**EAGER)
    with pytest.raises(hvd.ReplicaDriftError, match="kernel"):
        fit(model, shard(batches(6, 6)), callbacks=broadcast())


def case_a_loop_of_the_users_whose_layers_are_numbered_differently():
    def trained(optimizer, data, number):
        keras.utils.set_random_seed(0)
        model = keras.Sequential([keras.Input([3]), keras.layers.Dense(1, name=f"dense_{number}")])
        for x, y in data:
            step(model, model, optimizer, ((model(x) - torch.tensor(y)) ** 2).mean())
        return flat(model.weights)

    whole = batches(6, 6)
    actual = trained(hvd.DistributedOptimizer(Adam(0.05)), shard(whole), hvd.rank())
    assert_close(actual, trained(Adam(0.05), whole, 0))


def case_gradients_of_different_variables_are_refused():
    heads = [keras.Variable([1.0], name=f"head_{rank}") for rank in range(hvd.size())]
    one, rank = keras.ops.ones(1), hvd.rank()
    with pytest.raises(ValueError, match=r"head_0 .* on rank 0 .* head_1 .* on rank 1"):
        hvd.DistributedOptimizer(SGD()).apply([one], [heads[rank]])
    with pytest.raises(ValueError, match="1 variables on rank 0 and 2 on rank 1"):
        hvd.DistributedOptimizer(SGD()).apply([one] * (1 + rank), heads[: 1 + rank])
    optimizers = [hvd.DistributedOptimizer(SGD(1.0)) for _ in heads]
    for optimizer, head in zip(optimizers, heads, strict=True):
        optimizer.apply([one], [head])
    with pytest.raises(ValueError, match="would be reduced with"):
        optimizers[rank].apply([one])
    assert not flat(heads).any()


def case_the_gradients_that_are_given_stay_as_they_are():
    """One rank's is sparse, and the optimizer scales them all by a predivide factor."""
    weight, dense = keras.Variable([0.0, 0.0]), torch.tensor([0.0, 1.0 + hvd.rank()])
    grad = dense.clone() if hvd.rank() else dense.to_sparse()
    hvd.DistributedOptimizer(SGD(1.0), gradient_predivide_factor=4).apply([grad], [weight])
    assert_close(flat([weight]), [0, -(hvd.size() + 1) / 2])
    assert torch.equal(grad.to_dense(), dense)


def case_ranks_agree_on_the_pass_that_updates():
    """The shorter ranks' data ends one pass after an update, and the longest's at an update."""
    model = keras.Sequential([keras.Input([1]), keras.layers.Dense(1, use_bias=False)])
    model.set_weights([np.zeros((1, 1))])
    optimizer = tf_hvd.DistributedOptimizer(SGD(1.0), op=hvd.Sum, backward_passes_per_step=2)
    model.compile(optimizer, lambda _, output: -output, **EAGER)
    for count in (3 if hvd.rank() else 4, 2):
        fit(model, [(np.ones((1, 1), "f"),) * 2] * count)
    assert flat(model.weights) == [5 * hvd.size() + 1]


def with_module(optimizer, module, seed=0):
    first, last = make_model(SGD(), seed).layers
    wrapper = keras.layers.TorchModuleWrapper(module)
    model = keras.Sequential([keras.Input([3]), first, wrapper, keras.layers.ELU(), last])
    model.compile(optimizer, "mse", **EAGER)
    return model


def buffers(module):
    return np.hstack([buffer.numpy() for buffer in module.buffers()])


def case_sync_batch_norm_with_batches_of_unlike_sizes():
    modules = horovod.torch.SyncBatchNorm(2), torch.nn.BatchNorm1d(2)
    model = with_module(hvd.DistributedOptimizer(SGD(0.1)), modules[0])
    alone = with_module(SGD(0.1), modules[1])
    whole = batches(7, 5, 2)
    fit(model, shard(whole))
    fit(alone, whole)
    assert_same_training(model, alone)
    assert_close(*map(buffers, modules))


def case_the_buffers_of_a_module_count_as_weights():
    module = torch.nn.BatchNorm1d(2)
    module.register_buffer("constant", torch.tensor(hvd.rank()))
    model = with_module(hvd.DistributedOptimizer(SGD(0.1)), module, hvd.rank())
    for count in (2, 1 + hvd.rank()):
        fit(model, batches(*[4] * count, seed=hvd.rank()), callbacks=broadcast())
        assert_same_everywhere(buffers(module))
    state, before = hvd.elastic.KerasState(model), buffers(module)
    module.constant = module.constant + 1
    fit(model, batches(4, seed=hvd.rank()))
    state.restore()
    assert (buffers(module) == before).all()
    module.running_mean += hvd.rank()
    state.sync()
    assert (buffers(module) == before).all()


def case_a_torch_parameter_can_be_local():
    module = torch.nn.Linear(2, 2)
    torch.nn.init.constant_(module.weight, hvd.rank())
    model = with_module(hvd.DistributedOptimizer(SGD(0.01, momentum=0.9)), module, hvd.rank())
    model.optimizer.register_local_var(module.weight)
    callback = hvd.callbacks.BroadcastGlobalVariablesCallback(0, local_variables=[module.weight])
    fit(model, shard(WHOLE), callbacks=[callback])
    assert_same_everywhere(flat(model.weights[3:]))
    for local in (model.weights[2], model.optimizer.momentums[2]):
        assert len(set(np.asarray(hvd.allgather(flat([local])[:1])))) == hvd.size()


def case_mixed_precision_scales_the_loss_on_all_ranks():
    def trained(optimizer, data):
        keras.config.set_dtype_policy("mixed_float16")
        try:
            model = make_model(optimizer, **EAGER)
        finally:
            keras.config.set_dtype_policy("float32")
        fit(model, data, epochs=3)
        return model

    model = trained(hvd.DistributedOptimizer(SGD(0.01)), shard(WHOLE))
    assert isinstance(model.optimizer, keras.optimizers.LossScaleOptimizer)
    assert_same_everywhere(state_of(model))
    assert model.optimizer.dynamic_scale.numpy() < model.optimizer.initial_scale
    assert 0 < model.optimizer.iterations.numpy() < 9


def case_keras_does_not_reduce_again_through_torch_distributed():
    def trained(optimizer, data, callbacks):
        model = make_model(optimizer, **EAGER, metrics=[keras.metrics.FalsePositives(0.0)])
        data = [(x, np.float32(y > 0)) for x, y in data]
        return model, fit(model, data, callbacks=callbacks)

    store = Path(os.environ["SUITE_FOLDER"], "store").as_uri()
    alone, expected = trained(Adam(0.05), WHOLE, [])
    torch.distributed.init_process_group("gloo", store, world_size=hvd.size(), rank=hvd.rank())
    try:
        callbacks = [hvd.callbacks.MetricAverageCallback()]
        model, history = trained(hvd.DistributedOptimizer(Adam(0.05)), shard(WHOLE), callbacks)
        _, under_ddp = trained(Adam(0.05), shard(batches(6, 6)), callbacks)
    finally:
        torch.distributed.destroy_process_group()
    assert_same_training(model, alone)
    assert_close(list(history.values()), list(expected.values()))
    _, expected = trained(Adam(0.05), batches(6, 6), [])
    assert_close(list(under_ddp.values()), list(expected.values()))
