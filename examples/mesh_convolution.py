"""A 3D convolution of a volume that is split over a mesh, checked against one process.

hvdrun -np 4 python examples/mesh_convolution.py --mesh 2x2
"""

import argparse
import sys

import hvdrun.tensorflow as hvd
import tensorflow as tf

LAYOUT = [None, "x", "y"]  # of batch, depth, height, width, channels
RADIUS = 2


def convolve(volume: tf.Tensor, kernel: tf.Tensor, extend) -> list[tf.Tensor]:
    """The convolution, and the gradients of its squared sum. `extend` pads depth and height."""
    with tf.GradientTape() as tape:
        tape.watch([volume, kernel])
        result = tf.nn.conv3d(extend(volume), kernel, [1] * 5, "VALID")
        loss = tf.reduce_sum(result**2)
    return [result, *tape.gradient(loss, [volume, kernel])]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--mesh", help="such as 2x3; by default all ranks are on one axis")
    parser.add_argument("--size", type=int, default=24, help="both mesh axes must divide it")
    args = parser.parse_args()

    hvd.init()
    if gpus := tf.config.list_physical_devices("GPU"):
        gpu = gpus[hvd.local_rank() % len(gpus)]
        tf.config.set_visible_devices(gpu, "GPU")
        tf.config.experimental.set_memory_growth(gpu, True)  # Ranks may have to share it.
    # The check below needs all the digits of float32, which recent GPUs drop by default.
    tf.config.experimental.enable_tensor_float_32_execution(False)
    lengths = map(int, args.mesh.split("x")) if args.mesh else (hvd.size(), 1)
    mesh = hvd.Mesh(dict(zip("xy", lengths, strict=True)))
    block = mesh.random(0, LAYOUT).normal(mesh.shard_shape([1, *[args.size] * 3, 2], LAYOUT))
    kernel = mesh.random(1, []).normal([2 * RADIUS + 1] * 3 + [2, 3])

    def with_halo(block: tf.Tensor) -> tf.Tensor:
        # The second exchange passes on what the first brought, which fills the corners.
        block = mesh.halo_exchange(block, "x", axis=1, width=RADIUS)
        return mesh.halo_exchange(block, "y", axis=2, width=RADIUS)

    def step(block: tf.Tensor, kernel: tf.Tensor) -> list[tf.Tensor]:
        result, block_gradient, kernel_gradient = convolve(block, kernel, with_halo)
        return [
            mesh.gather(result, LAYOUT),
            mesh.gather(block_gradient, LAYOUT),
            mesh.allreduce(kernel_gradient, ["x", "y"], op=hvd.Sum),
        ]

    zeros = [[0, 0], [RADIUS, RADIUS], [RADIUS, RADIUS], [0, 0], [0, 0]]
    expected = convolve(mesh.gather(block, LAYOUT), kernel, lambda whole: tf.pad(whole, zeros))
    for mode in ("graph", "XLA"):
        actual = tf.function(step, jit_compile=mode == "XLA")(block, kernel)
        errors = [
            float(tf.reduce_max(abs(ours - theirs)) / tf.reduce_max(abs(theirs)))
            for ours, theirs in zip(actual, expected, strict=True)
        ]
        if hvd.rank() == 0:
            print(f"{mode}: relative errors of the result and the two gradients:", end=" ")
            print(", ".join(f"{error:.1e}" for error in errors))
        if not all(error < 1e-4 for error in errors):
            sys.exit("the convolution is wrong")


if __name__ == "__main__":
    main()
