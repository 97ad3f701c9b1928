"""The mesh under TensorFlow and JAX, with and without XLA, against the mesh on NumPy."""

import functools
import itertools
import math
import os
from pathlib import Path

import hvdrun.jax
import hvdrun.numpy
import hvdrun.tensorflow
import jax
import ml_dtypes
import numpy as np
import tensorflow as tf

from tests.python.suites import mesh_slopes
from tests.python.suites.frameworks import sample


def make_mesh(hvd):
    across = 2 if hvd.size() == 4 else 1
    return hvd.Mesh({"x": hvd.size() // across, "y": across})


def everything(mesh, block):
    return [
        mesh.allreduce(block, ["x", "y"], op=hvdrun.numpy.Sum),
        mesh.allconcat(block, "x", concat_axis=1),
        mesh.alltoall(block, "x", split_axis=1, concat_axis=0),
        mesh.shift(block, "x", offset=1, wrap=False),
        mesh.halo_exchange(block, "x", axis=0, width=1, wrap=True),
        mesh.shard(mesh.gather(block, ["y", "x"]), ["x", "y"]),
    ]


def check(values_and_gradient):
    """Calls `values_and_gradient(block, weights)`, for the loss sum(everything * weights)."""
    hvd = hvdrun.numpy
    mesh = make_mesh(hvd)
    block, other = (sample(hvd.rank(), (6, 12), "float32", seed) for seed in (1, 2))
    expected = everything(mesh, block)
    weights = [sample(hvd.rank(), each.shape, "float32", 3) for each in expected]
    values, gradient = values_and_gradient(block, weights)
    for value, wanted in zip(values, expected, strict=True):
        np.testing.assert_array_equal(value, wanted, strict=True)
    # The loss is linear, so the gradient predicts its sum over ranks for any other input.
    loss = sum((v * w).sum() for v, w in zip(everything(mesh, other), weights, strict=True))
    totals = hvd.allreduce([loss, (np.asarray(gradient) * other).sum()], op=hvd.Sum)
    assert totals[0] == totals[1] != 0


def case_tensorflow():
    mesh = make_mesh(hvdrun.tensorflow)

    def step(block, weights):
        block = tf.convert_to_tensor(block)
        with tf.GradientTape() as tape:
            tape.watch(block)
            values = everything(mesh, block)
            loss = tf.add_n([tf.reduce_sum(values[i] * w) for i, w in enumerate(weights)])
        return values, tape.gradient(loss, block)

    for variant in (step, tf.function(step), tf.function(step, jit_compile=True)):
        check(variant)
    place = tf.function(lambda: mesh.rank_tensor() - mesh.coordinate_tensor("y"), jit_compile=True)
    assert place() == mesh.coordinate("x") * mesh.size("y")


def case_tensorflow_with_an_unknown_batch_size():
    mesh = make_mesh(hvdrun.tensorflow)

    @tf.function(input_signature=[tf.TensorSpec([None, 12])])
    def exchange(block):
        return mesh.allconcat(mesh.halo_exchange(block, "x", axis=1), "x", concat_axis=1)

    block, plain = sample(mesh.rank, (5, 12), "float32"), make_mesh(hvdrun.numpy)
    expected = plain.allconcat(plain.halo_exchange(block, "x", axis=1), "x", concat_axis=1)
    np.testing.assert_array_equal(exchange(block), expected)


def case_jax():
    mesh = make_mesh(hvdrun.jax)

    def step(block, weights):
        values, pull_back = jax.vjp(lambda block: everything(mesh, block), block)
        return values, pull_back(weights)[0]

    check(lambda *arguments: jax.block_until_ready(step(*arguments)))
    check(lambda *arguments: jax.block_until_ready(jax.jit(step)(*arguments)))


def case_variables_pass_between_frameworks():
    folder = Path(os.environ["SUITE_FOLDER"], "checkpoint")
    whole = sample(0, (12, 12), ml_dtypes.bfloat16)
    meshes = [make_mesh(hvd) for hvd in (hvdrun.tensorflow, hvdrun.jax)]
    for saving, loading in (meshes, meshes[::-1]):
        saving.save(folder, {"w": saving.variable(saving.shard(whole, ["x"]), ["x"])})
        variable = loading.variable(loading.shard(whole - whole, ["y", "x"]), ["y", "x"])
        loading.load(folder, {"w": variable})
        assert np.array_equal(variable.value, loading.shard(whole, ["y", "x"]))


def case_random_streams_differ_between_shards_only():
    for hvd, draw in [(hvdrun.tensorflow, lambda g: g.normal([])), (hvdrun.jax, jax.random.normal)]:
        mesh = make_mesh(hvd)
        for layout, streams in [([], 1), (["x"], mesh.size("x"))]:
            draws = hvdrun.numpy.allgather_object(float(draw(mesh.random(5, layout))))
            assert len(set(draws)) == streams


def check_slopes(hvd, results_and_gradients, dtype="float32", ops=mesh_slopes.OPS):
    """Calls `results_and_gradients(function, inputs, upstream)`, which are lists."""
    mesh = make_mesh(hvd)
    kinds = list(itertools.product([["x"], ["x", "y"]][: mesh.size("y")], ops))
    examples = [mesh_slopes.example(mesh, axes, op, dtype) for axes, op in kinds]
    inputs, upstream, *expected = map(list, zip(*examples, strict=True))

    def function(tensors):
        return [mesh.allreduce(tensors[i], axes, op=op) for i, (axes, op) in enumerate(kinds)]

    np.testing.assert_allclose(results_and_gradients(function, inputs, upstream), expected, 1e-6)


def case_tensorflow_gradients_of_max_min_and_product():
    def step(function, inputs, upstream):
        inputs, upstream = tf.nest.map_structure(tf.convert_to_tensor, (inputs, upstream))
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            results = function(inputs)
        return results, tape.gradient(results, inputs, upstream)

    for variant in (step, tf.function(step), tf.function(step, jit_compile=True)):
        check_slopes(hvdrun.tensorflow, variant)
    check_slopes(hvdrun.tensorflow, step, "complex64", [hvdrun.numpy.Product])


def case_jax_gradients_of_max_min_and_product():
    def step(function, inputs, upstream):
        results, pull_back = jax.vjp(function, inputs)
        return results, pull_back(upstream)[0]

    for variant in (step, jax.jit(step, static_argnums=0)):
        check_slopes(hvdrun.jax, variant)
    mesh, size = make_mesh(hvdrun.jax), hvdrun.jax.size()
    own = mesh.rank + 1.0
    for op, expected in (hvdrun.jax.Max, size), (hvdrun.jax.Product, size * math.factorial(size)):
        function = functools.partial(mesh.allreduce, axes=["x", "y"], op=op)
        assert jax.jvp(function, (own,), (own,))[1] == expected


def case_averages_do_not_overflow():
    for hvd, compile in (hvdrun.tensorflow, tf.function(jit_compile=True)), (hvdrun.jax, jax.jit):
        average = compile(functools.partial(make_mesh(hvd).allreduce, axes="x"))
        for value in np.float16([40000]), np.uint8([200]):
            np.testing.assert_array_equal(average(value), value, strict=True)
