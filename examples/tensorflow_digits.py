"""Trains a convolutional digit classifier, with the whole step and its collectives under XLA.

hvdrun -np 2 python examples/tensorflow_digits.py
"""

import digits
import hvdrun.tensorflow as hvd
import keras
import tensorflow as tf


def main() -> None:
    args = digits.parse_arguments(__doc__)
    hvd.init()
    if gpus := tf.config.list_physical_devices("GPU"):
        gpu = gpus[hvd.local_rank() % len(gpus)]
        tf.config.set_visible_devices(gpu, "GPU")
        tf.config.experimental.set_memory_growth(gpu, True)  # Ranks may have to share it.
    train, (test_images, test_labels) = digits.load(hvd.rank(), hvd.size(), args.batch_size)

    # Each rank starts from weights of its own, and takes those of rank 0 in the first step.
    keras.utils.set_random_seed(hvd.rank())
    model = keras.Sequential(
        [
            keras.Input([8, 8, 1]),
            keras.layers.Conv2D(16, 3, activation="tanh"),
            keras.layers.Flatten(),
            keras.layers.Dense(10),
        ]
    )
    optimizer = keras.optimizers.SGD(0.1, momentum=0.9)
    optimizer.build(model.trainable_variables)
    cross_entropy = keras.losses.SparseCategoricalCrossentropy(from_logits=True)

    @tf.function(jit_compile=args.xla)
    def step(images: tf.Tensor, labels: tf.Tensor, is_first: bool) -> tf.Tensor:
        with tf.GradientTape() as tape:
            loss = cross_entropy(labels, model(images, training=True))
        tape = hvd.DistributedGradientTape(tape)
        gradients = tape.gradient(loss, model.trainable_variables)
        optimizer.apply_gradients(zip(gradients, model.trainable_variables, strict=True))
        if is_first:
            hvd.broadcast_variables(model.variables, root_rank=0)
            hvd.broadcast_variables(optimizer.variables, root_rank=0)
        return hvd.allreduce(loss)

    batches = tf.data.Dataset.from_tensor_slices(train).batch(args.batch_size)
    for epoch in range(args.epochs):
        losses = [step(*batch, epoch == i == 0) for i, batch in enumerate(batches)]
        if hvd.rank() == 0:
            print(f"epoch {epoch + 1}: loss {tf.reduce_mean(losses):.4f}")

    accuracy = (model(test_images).numpy().argmax(1) == test_labels).mean()
    digits.report(hvd.rank(), accuracy, model.get_weights(), args.save)


if __name__ == "__main__":
    main()
