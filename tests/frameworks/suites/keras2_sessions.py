"""Keras 2 with eager execution turned off, as scripts from the time of TensorFlow 1 have it."""

import horovod.tensorflow as tf_hvd
import horovod.tensorflow.keras as hvd
import numpy as np
import pytest
import tensorflow as tf
import tf_keras as keras
from hvdrun.numpy import allgather_object
from tf_keras.optimizers.legacy import SGD

from tests.frameworks.suites.keras2_models import Listed, fit, make_model
from tests.frameworks.suites.keras_models import assert_close, batches, shard

tf.compat.v1.disable_v2_behavior()
WHOLE = batches(7, 5, 6)


def values_of(model):
    return np.concatenate([*model.get_weights(), *model.optimizer.get_weights()], axis=None)


def assert_same_everywhere(values):
    assert all(np.array_equal(values, other) for other in allgather_object(values))


def case_fit_and_evaluate_equal_one_process():
    def run(wrap, split, normalization, seed, callbacks):
        keras.backend.clear_session()
        first, last = make_model(SGD(), seed).layers
        model = keras.Sequential([keras.Input([3]), first, normalization(), last])
        model.compile(wrap(SGD(0.1, 0.9)), "mse", [keras.metrics.RootMeanSquaredError()])
        rates = hvd.callbacks.LearningRateScheduleCallback(0.05, 0.5, staircase=False)
        held = Listed(split(batches(5, 5, seed=1)))
        options = {"validation_data": held, "callbacks": [rates, *callbacks]}
        history = fit(model, split(WHOLE), epochs=2, **options)
        found = model.evaluate(held, verbose=0, callbacks=callbacks[1:])
        return np.hstack([values_of(model), *history.values(), found])

    callbacks = [
        hvd.callbacks.BroadcastGlobalVariablesCallback(0),
        hvd.callbacks.MetricAverageCallback(),
    ]
    synced = tf_hvd.SyncBatchNormalization
    actual = run(hvd.DistributedOptimizer, shard, synced, hvd.rank(), callbacks)
    assert_same_everywhere(actual)
    assert_close(actual, run(lambda same: same, list, keras.layers.BatchNormalization, 0, []))


def case_a_masked_loss_is_that_of_all_valid_elements():
    def trained(wrap, split):
        keras.backend.clear_session()
        table = keras.layers.Embedding(4, 4, keras.initializers.Identity(), mask_zero=True)
        model = keras.Sequential(
            [keras.Input([3], dtype="int32"), table, keras.layers.Activation("softmax")]
        )
        model.compile(wrap(SGD(1.0)), "sparse_categorical_crossentropy")
        tokens = np.int32([[1, 2, 3], [2, 0, 0], [3, 1, 2], [1, 0, 0], [2, 3, 0]])
        fit(model, split([(tokens, tokens)] * 2))
        return values_of(model)

    assert_close(trained(hvd.DistributedOptimizer, shard), trained(lambda same: same, list))


def case_collectives_run_in_the_session_of_keras():
    keras.backend.clear_session()
    weight = keras.backend.variable(1.0 + hvd.rank())
    hvd.broadcast_global_variables(0)
    assert keras.backend.get_value(weight) == 1
    assert hvd.allreduce(1, op=hvd.Sum) == hvd.size()
    assert hvd.broadcast(hvd.rank(), 1) == 1
    hvd.barrier()
    assert hvd.join() in range(hvd.size())


def case_one_rank_stops_all():
    class Stop(keras.callbacks.Callback):
        def on_train_batch_end(self, batch, logs=None):
            self.model.stop_training = hvd.rank() == 0

    keras.backend.clear_session()
    model = make_model(hvd.DistributedOptimizer(SGD(0.05)))
    fit(model, shard(WHOLE), epochs=3, callbacks=[Stop()])
    assert keras.backend.get_value(model.optimizer.iterations) == 1
    assert_same_everywhere(values_of(model))


def case_what_cannot_be_right_raises_on_every_rank():
    keras.backend.clear_session()
    model = make_model(hvd.DistributedOptimizer(SGD(0.01)), hvd.rank())
    with pytest.raises(ValueError, match="different numbers of batches"):
        fit(model, shard(batches(6, 1)))
    with pytest.raises(tf.errors.FailedPreconditionError, match="training different models"):
        fit(model, shard(batches(*[6] * 40)))
    with pytest.raises(ValueError, match="Leave eager execution on"):
        hvd.elastic.KerasState(model)
    model = make_model(hvd.DistributedOptimizer(SGD(), backward_passes_per_step=2))
    with pytest.raises(ValueError, match="takes no backward_passes_per_step"):
        fit(model, shard(WHOLE))
