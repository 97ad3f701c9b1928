"""A script that imports `tf_keras` itself, after hvdrun, whether or not `tf.keras` is Keras 2."""

import os
import textwrap

import horovod.tensorflow as tf_hvd
import horovod.tensorflow.keras as hvd
import tensorflow as tf
import tf_keras

from tests.frameworks.suites import keras2_models, keras_models
from tests.frameworks.suites.keras_models import batches, shard

WHOLE = batches(7, 1)


def case_both_versions_train_in_one_process():
    for models, kind in [
        (keras2_models, tf_keras.optimizers),
        (keras_models, keras_models.keras.optimizers),
    ]:
        optimizer = hvd.DistributedOptimizer(kind.SGD(0.1, 0.9))
        model = models.make_model(optimizer, hvd.rank(), **models.EAGER)
        alone = models.make_model(kind.SGD(0.1, 0.9), **models.EAGER)
        callbacks = [
            hvd.callbacks.BroadcastGlobalVariablesCallback(0),
            hvd.callbacks.MetricAverageCallback(),
        ]
        assert all(isinstance(each, tf.keras.callbacks.Callback) for each in callbacks)
        losses = models.fit(model, shard(WHOLE), callbacks=callbacks)["loss"]
        keras_models.assert_close(losses, models.fit(alone, WHOLE)["loss"])
        models.assert_same_training(model, alone)


def case_a_layer_and_a_loaded_model_are_of_the_version_that_the_script_imports():
    path = os.path.join(os.environ["SUITE_FOLDER"], f"imports{hvd.rank()}.h5")
    model = tf_keras.Sequential([tf_keras.Input([1]), tf_keras.layers.Dense(1)])
    model.save(path)
    for line in (
        "import tf_keras as keras; Layer = keras.layers.Layer",
        "from tf_keras.layers import Layer",
        "import keras; Layer = keras.layers.Layer",
        "from tensorflow import keras; Layer = keras.layers.Layer",
    ):
        checks = """
            assert isinstance(tf_hvd.SyncBatchNormalization(), Layer)
            assert isinstance(hvd.load_model(path), Layer)
        """
        exec(line + textwrap.dedent(checks), {"hvd": hvd, "tf_hvd": tf_hvd, "path": path})
