"""`Model.fit` with the three callbacks, on the back end that KERAS_BACKEND names."""

import horovod.keras as hvd
import numpy as np

from tests.elastic.programs import script
from tests.elastic.programs.either_keras import keras

STEPS_PER_EPOCH = 6

script.before_init()
hvd.init()
initializer = keras.initializers.Constant(hvd.rank())
layer = keras.layers.Dense(1, use_bias=False, kernel_initializer=initializer)
model = keras.Sequential([keras.Input([script.FEATURES]), layer, keras.layers.Dropout(1e-12)])
optimizer = hvd.DistributedOptimizer(keras.optimizers.SGD(script.RATE, script.MOMENTUM))
model.compile(optimizer, "mse", jit_compile=True)
state = hvd.elastic.KerasState(model, epoch=0, batch=0, sizes=[])


class Script(keras.callbacks.Callback):
    def on_train_batch_begin(self, batch, logs=None):
        script.before_step(len(state.sizes), hvd.size())

    def on_train_batch_end(self, batch, logs=None):
        script.record_size(state.sizes, hvd.size())


@hvd.elastic.run
def train(state):
    callbacks = [
        Script(),
        hvd.elastic.UpdateBatchStateCallback(state),
        hvd.elastic.UpdateEpochStateCallback(state),
        hvd.elastic.CommitStateCallback(state, batches_per_commit=3),
    ]
    while not script.record_size(state.sizes[:-1], hvd.size()) or state.batch:
        steps = range(STEPS_PER_EPOCH * state.epoch, STEPS_PER_EPOCH * (state.epoch + 1))
        left = [script.batch(step, hvd.rank(), hvd.size()) for step in steps[state.batch :]]
        if not left:
            state.epoch, state.batch = state.epoch + 1, 0
            continue
        x, y = map(np.concatenate, zip(*left, strict=True))
        model.fit(x, y, len(left[0][0]), shuffle=False, callbacks=callbacks, verbose=0)


train(state)
assert int(optimizer.iterations.numpy()) == STEPS_PER_EPOCH * state.epoch
script.check(layer.kernel.numpy(), STEPS_PER_EPOCH * state.epoch, state.sizes)
