"""Trains a convolutional digit classifier with Keras's `fit`, compiled, on any back end.

hvdrun -np 2 python examples/keras_digits.py
"""

import digits
import hvdrun.keras as hvd
import keras


def pick_tensorflow_gpu() -> None:
    import tensorflow as tf

    if gpus := tf.config.list_physical_devices("GPU"):
        gpu = gpus[hvd.local_rank() % len(gpus)]
        tf.config.set_visible_devices(gpu, "GPU")
        tf.config.experimental.set_memory_growth(gpu, True)  # Ranks may have to share it.


def pick_torch_gpu() -> None:
    import torch

    if count := torch.cuda.device_count():
        torch.cuda.set_device(hvd.local_rank() % count)


def main() -> None:
    args = digits.parse_arguments(__doc__)
    hvd.init()
    if keras.backend.backend() == "tensorflow":  # On JAX, each rank has its GPU already.
        pick_tensorflow_gpu()
    elif keras.backend.backend() == "torch":
        pick_torch_gpu()
    train, test = digits.load(hvd.rank(), hvd.size(), args.batch_size)

    keras.utils.set_random_seed(hvd.rank())
    model = keras.Sequential(
        [
            keras.Input([8, 8, 1]),
            keras.layers.Conv2D(16, 3, activation="tanh"),
            keras.layers.Flatten(),
            keras.layers.Dense(10, activation="softmax"),
        ]
    )
    optimizer = hvd.DistributedOptimizer(keras.optimizers.SGD(0.1, momentum=0.9))
    model.compile(optimizer, "sparse_categorical_crossentropy", jit_compile=args.xla)
    model.fit(
        *train,
        batch_size=args.batch_size,
        epochs=args.epochs,
        verbose=2 if hvd.rank() == 0 else 0,
        callbacks=[
            hvd.callbacks.BroadcastGlobalVariablesCallback(root_rank=0),
            hvd.callbacks.MetricAverageCallback(),
            hvd.callbacks.LearningRateWarmupCallback(initial_lr=0.1, warmup_epochs=1),
        ],
    )

    accuracy = (model.predict_on_batch(test[0]).argmax(1) == test[1]).mean()
    digits.report(hvd.rank(), accuracy, model.get_weights(), args.save)


if __name__ == "__main__":
    main()
