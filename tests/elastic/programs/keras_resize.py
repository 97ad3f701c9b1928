"""The job shrinks to one rank within one epoch, and the data is split again each time. Weight i
counts how often sample i was applied.

So that one job can try every kind of data, each model's `fit` is cut short after a commit, and then
the last rank is killed once for all of them.
"""

import contextlib
import os
import signal
import warnings

import horovod.keras as hvd
import numpy as np

from tests.elastic.programs.either_keras import keras

SAMPLES, EPOCHS, STEPS_BEFORE_CUT = 61, 3, 2
ROWS = np.eye(SAMPLES, dtype="f")


class Negated(keras.losses.Loss):
    def call(self, y_true, y_pred):
        return -y_pred


class Cut(Exception):
    pass


class Training:
    """`data(cuts)` gives the arguments of `fit` after that number of cuts."""

    def __init__(self, data, width=1, cuts=None):
        self.data, self.cuts, self.most_cuts, self.warnings = data, 0, cuts, []
        self.layer = keras.layers.Dense(1, use_bias=False, kernel_initializer="zeros")
        self.model = keras.Sequential([keras.Input([SAMPLES]), self.layer])
        optimizer = hvd.DistributedOptimizer(keras.optimizers.SGD(1.0), op=hvd.Sum)
        self.model.compile(optimizer, Negated(reduction="sum"), steps_per_execution=width)
        self.state = hvd.elastic.KerasState(self.model, epoch=0, batch=0)

    def go_on(self):
        """Trains until the next cut, which comes in epoch 1, or else to the end."""
        state = self.state
        is_last = hvd.size() == 1 or self.cuts == self.most_cuts

        def cut(batch, logs):
            if not is_last and state.epoch == 1 and batch + 1 >= STEPS_BEFORE_CUT:
                raise Cut

        state.restore()
        state.on_reset()
        callbacks = [
            hvd.elastic.UpdateBatchStateCallback(state),
            hvd.elastic.UpdateEpochStateCallback(state),
            hvd.elastic.CommitStateCallback(state),
            keras.callbacks.LambdaCallback(on_train_batch_end=cut),
        ]
        options = {"callbacks": callbacks, "initial_epoch": state.epoch, "epochs": EPOCHS}
        with warnings.catch_warnings(record=True) as caught, contextlib.suppress(Cut):
            warnings.simplefilter("always")
            self.model.fit(**self.data(self.cuts), **options, verbose=0)
        self.warnings += [each for each in caught if "starts over" in str(each.message)]
        self.cuts += 1

    def repeats(self):
        """How often each sample was applied beyond once in each epoch."""
        assert self.state.epoch == EPOCHS
        return self.layer.kernel.numpy().ravel() - EPOCHS


def arrays(rows, **options):
    return {"x": rows, "y": rows[:, :1], "batch_size": 3} | options


def strided(**options):
    return lambda cuts: arrays(ROWS[hvd.rank() :: hvd.size()], **options)


def printed(cuts):
    """Reading `state.batch` does not make `fit` doubt that arrays are whole."""
    print("at batch", trainings["printed"].state.batch)
    return arrays(np.array_split(ROWS, hvd.size())[hvd.rank()], batch_size=2 + cuts)


def moved_border(cuts):
    """Rank 0 is left with the six samples that it has trained on, so it has nothing to do."""
    borders = [0, 6 if cuts else 30, *range(45, 43 + hvd.size()), SAMPLES]
    return arrays(ROWS[borders[hvd.rank()] : borders[hvd.rank() + 1]], shuffle=False)


def scrambled(cuts):
    return arrays(ROWS[np.random.default_rng(cuts).permutation(SAMPLES)[hvd.rank() :: hvd.size()]])


class Opaque(keras.utils.Sequence):
    def __init__(self, cuts):
        super().__init__()
        self.rows = ROWS[hvd.rank() :: hvd.size()]

    def __len__(self):
        return -(-len(self.rows) // 3)

    def __getitem__(self, index):
        rows = self.rows[3 * index : 3 * index + 3]
        return rows, rows[:, :1]


@hvd.elastic.run
def shrink(_):
    for training in trainings.values():
        training.go_on()
    if hvd.size() > 1:
        hvd.barrier()
        if hvd.rank() == hvd.size() - 1:
            os.kill(os.getpid(), signal.SIGKILL)
        hvd.barrier()


hvd.init()
RANKS = hvd.size()
same_ranks = Training(moved_border, cuts=1)
same_ranks.go_on()
same_ranks.go_on()
trainings = {
    "shuffled": Training(strided()),
    "unshuffled": Training(strided(shuffle=False), width=2),
    "printed": Training(printed),
    "scrambled": Training(scrambled),
    "opaque": Training(lambda cuts: {"x": Opaque(cuts), "shuffle": False}),
}
shrink(hvd.elastic.ObjectState())
for name, training in [*trainings.items(), ("moved border", same_ranks)]:
    repeats = training.repeats()
    if name in ("scrambled", "opaque"):
        lost = 3 * STEPS_BEFORE_CUT * sum(range(2, RANKS + 1))
        assert repeats.min() == 0 and repeats.sum() == lost, (name, repeats)
        assert len(training.warnings) == RANKS - 1, name
    else:
        assert not repeats.any() and not training.warnings, (name, repeats)
print("right")
