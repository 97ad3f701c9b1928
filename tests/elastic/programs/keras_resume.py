"""A rank is lost in the middle of an epoch, once for each way in which a program gives `fit` its
data. Weight i counts how often sample i was applied, and must end at the number of epochs.

The loss is played by an error on both ranks, so that one job can try every way. Both then go back
to the last commit, as the survivors of a real loss do. At the end rank 1 is killed, and rank 0
takes over its data, in the way that the first argument names.
"""

import os
import signal
import sys

import horovod.keras as hvd
import numpy as np
import pytest
from hvdrun.common.exceptions import HorovodInternalError

from tests.elastic.programs.either_keras import keras

SAMPLES, EPOCHS = 12, 3
ROWS = np.eye(SAMPLES, dtype="f")
ONCE = [EPOCHS] * SAMPLES


class Loss(keras.callbacks.Callback):
    """Comes after the commit of the first execution that ends at or after batch `at` of epoch 1."""

    def __init__(self, state, at, kills):
        super().__init__()
        self.state, self.at, self.kills, self.has_happened = state, at, kills, False

    def on_train_batch_end(self, batch, logs=None):
        if not self.has_happened and self.state.epoch == 1 and self.state.batch >= self.at:
            self.has_happened = True
            if self.kills and hvd.rank() == 1:
                os.kill(os.getpid(), signal.SIGKILL)
            if not self.kills:
                raise HorovodInternalError("hvdrun: a rank was lost")


def counts_after(fit, width=1, skip_done=None, every=1, at=3, kills=False, **values):
    """Calls `fit(model, state, callbacks)` until the epochs are done."""
    layer = keras.layers.Dense(1, use_bias=False, kernel_initializer="zeros")
    model = keras.Sequential([keras.Input([SAMPLES]), layer])
    optimizer = hvd.DistributedOptimizer(keras.optimizers.SGD(1.0), op=hvd.Sum)
    model.compile(optimizer, lambda _, output: -output, steps_per_execution=width)
    state = hvd.elastic.KerasState(model, epoch=0, batch=0, **values)
    loss = Loss(state, at, kills)
    callbacks = [
        hvd.elastic.UpdateBatchStateCallback(state, skip_done=skip_done),
        hvd.elastic.UpdateEpochStateCallback(state),
        hvd.elastic.CommitStateCallback(state, every),
        loss,
    ]

    @hvd.elastic.run
    def train(state):
        while state.epoch < EPOCHS:
            fit(model, state, {"callbacks": callbacks, "initial_epoch": state.epoch, "verbose": 0})

    train(state)
    assert loss.has_happened
    return layer.kernel.numpy().ravel().tolist()


def own_rows():
    return ROWS[hvd.rank() :: hvd.size()]


def arrays(model, state, options):
    model.fit(own_rows(), own_rows()[:, :1], batch_size=1, epochs=EPOCHS, **options)


def unshuffled(model, state, options):
    arrays(model, state, options | {"shuffle": False})


def uneven_arrays(model, state, options):
    """Rank 1 has no batch left when the epoch goes on."""
    rows = ROWS[:9] if hvd.rank() == 0 else ROWS[9:]
    model.fit(rows, rows[:, :1], batch_size=1, epochs=EPOCHS, **options)


def printing(model, state, options):
    print("at batch", state.batch)
    arrays(model, state, options)


def generator(skips):
    def fit(model, state, options):
        rows = own_rows()[state.batch if skips else 0 :]
        model.fit(((r[None], r[None, :1]) for r in rows), epochs=state.epoch + 1, **options)

    return fit


def skipping(last_epoch):
    def fit(model, state, options):
        rows, epochs = own_rows()[state.batch :], last_epoch or state.epoch + 1
        model.fit(rows, rows[:, :1], batch_size=1, epochs=epochs, shuffle=False, **options)

    return fit


class Sampled(keras.utils.Sequence):
    def __init__(self, sampler):
        super().__init__()
        self.sampler = sampler

    def __len__(self):
        return len(self.sampler)

    def __getitem__(self, index):
        rows = ROWS[list(self.sampler)[index : index + 1]]
        return rows, rows[:, :1]


def sampled(model, state, options):
    record = keras.callbacks.LambdaCallback(
        on_train_batch_end=lambda batch, logs: state.sampler.record_batch(batch, 1),
        on_epoch_end=lambda epoch, _: state.sampler.set_epoch(epoch + 1),
    )
    options["callbacks"] = [record, *options["callbacks"]]
    model.fit(Sampled(state.sampler), epochs=EPOCHS, shuffle=False, **options)


def indexed(model, state, options):
    state.sampler.set_epoch(state.epoch)
    rows = ROWS[list(state.sampler)]
    record = keras.callbacks.LambdaCallback(
        on_train_batch_end=lambda batch, logs: state.sampler.record_batch(batch, 1)
    )
    options["callbacks"] = [record, *options["callbacks"]]
    model.fit(rows, rows[:, :1], batch_size=1, epochs=state.epoch + 1, shuffle=False, **options)


def loader(order):
    """On PyTorch. `order` gives the loader's options, or is None for the state's sampler."""

    def fit(model, state, options):
        import torch

        rows = torch.tensor(ROWS if order is None else own_rows())
        data = torch.utils.data.TensorDataset(rows, rows[:, :1])
        if order is None:
            record = lambda batch, logs: state.sampler.record_batch(batch, 1)  # noqa: E731
            first = keras.callbacks.LambdaCallback(on_train_batch_end=record)
            options["callbacks"] = [first, *options["callbacks"]]
        batches = torch.utils.data.DataLoader(data, **order or {"sampler": state.sampler})
        # As in Horovod's examples, Keras counts the epochs of each call from 0.
        model.fit(batches, **options | {"initial_epoch": 0, "epochs": EPOCHS - state.epoch})

    return fit


def go_on_with_the_same_ranks():
    assert counts_after(arrays, every=2) == ONCE
    assert counts_after(arrays, width=2) == ONCE
    assert counts_after(uneven_arrays) == ONCE
    assert counts_after(printing) == ONCE
    # Keras 2 takes no data of unknown length in wider executions.
    width = 1 if keras.__name__ == "tf_keras" else 4
    assert counts_after(generator(skips=False), width=width) == ONCE
    assert counts_after(generator(skips=True), skip_done=False) == ONCE
    assert counts_after(skipping(last_epoch=None)) == ONCE
    assert counts_after(sampled, sampler=hvd.elastic.ElasticSampler(ROWS)) == ONCE
    with pytest.raises(ValueError, match=r"cannot tell whether.* the 3 batches"):
        counts_after(generator(skips=True))
    with pytest.raises(ValueError, match="the next epoch would lack them too"):
        counts_after(skipping(last_epoch=EPOCHS))


hvd.init()
if sys.argv[1] == "shuffled":
    go_on_with_the_same_ranks()
    assert counts_after(arrays, kills=True) == ONCE
elif sys.argv[1] == "loader":
    assert counts_after(loader({"shuffle": True}), width=2) == ONCE
    assert counts_after(loader(None), kills=True, sampler=hvd.elastic.ElasticSampler(ROWS)) == ONCE
elif sys.argv[1] == "sampler":
    assert counts_after(indexed, kills=True, sampler=hvd.elastic.ElasticSampler(ROWS)) == ONCE
else:
    assert counts_after(unshuffled, kills=True) == ONCE
assert hvd.size() == 1
print("right")
