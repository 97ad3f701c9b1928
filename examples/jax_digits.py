"""Trains a convolutional digit classifier with JAX and Optax, with the whole step under `jit`.

hvdrun -np 2 python examples/jax_digits.py
"""

import digits
import hvdrun.jax as hvd
import jax
import numpy as np
import optax


def predict(parameters: dict, images: jax.Array) -> jax.Array:
    layouts = ("NHWC", "HWIO", "NHWC")
    features = jax.lax.conv_general_dilated(
        images, parameters["kernel"], (1, 1), "VALID", dimension_numbers=layouts
    )
    return jax.nn.tanh(features).reshape(len(images), -1) @ parameters["dense"]


def loss_of(parameters: dict, images: jax.Array, labels: jax.Array) -> jax.Array:
    logits = predict(parameters, images)
    return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()


def main() -> None:
    args = digits.parse_arguments(__doc__)
    hvd.init()  # Each rank gets a GPU of its own, if its host has any.
    train, (test_images, test_labels) = digits.load(hvd.rank(), hvd.size(), args.batch_size)

    # Each rank starts from weights of its own, and then takes those of rank 0.
    random = np.random.default_rng(hvd.rank())
    shapes = {"kernel": (3, 3, 1, 16), "dense": (6 * 6 * 16, 10)}
    parameters = {name: random.normal(0, 0.1, shape) for name, shape in shapes.items()}
    parameters = hvd.broadcast_parameters(parameters, root_rank=0)
    optimizer = hvd.DistributedOptimizer(optax.sgd(0.1, momentum=0.9))
    state = optimizer.init(parameters)

    def step(parameters: dict, state: optax.OptState, *batch: jax.Array) -> tuple:
        loss, gradients = jax.value_and_grad(loss_of)(parameters, *batch)
        updates, state = optimizer.update(gradients, state)
        return optax.apply_updates(parameters, updates), state, hvd.allreduce(loss)

    take_step = jax.jit(step) if args.xla else step
    batches = [np.split(array, len(array) // args.batch_size) for array in train]
    for epoch in range(args.epochs):
        losses = []
        for batch in zip(*batches, strict=True):
            parameters, state, loss = take_step(parameters, state, *batch)
            losses.append(loss)
        if hvd.rank() == 0:
            print(f"epoch {epoch + 1}: loss {np.mean(losses):.4f}")

    accuracy = (predict(parameters, test_images).argmax(1) == test_labels).mean()
    digits.report(hvd.rank(), accuracy, jax.tree.leaves(parameters), args.save)


if __name__ == "__main__":
    main()
