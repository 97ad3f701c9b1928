"""How the shared suites run a function on TensorFlow."""

import gc

import horovod.tensorflow as hvd
import numpy as np
import tensorflow as tf

__all__ = ["hvd"]

# The binding walks the heap once for each model, and these suites make hundreds.
gc.freeze()


def graph(function, **options):
    return tf.function(function, autograph=False, **options)


def compiled(function, **options):
    return graph(function, jit_compile=True, **options)


MODES = {"eager": lambda function: function, "graph": graph, "xla": compiled}


def run(mode, function, *arguments):
    """Takes and returns nests of NumPy arrays."""
    results = MODES[mode](function)(*tf.nest.map_structure(tf.constant, arguments))
    return tf.nest.map_structure(lambda tensor: np.asarray(tensor.numpy()), results)


def pull_back(function, inputs, upstream):
    """The gradients of `inputs`, given those of the function's results."""
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        results = function(inputs)
    return tape.gradient(results, inputs, upstream)


def gather_up_to(tensor, max_rows, **options):
    """An allgather of uneven rows, padded with zeros to `max_rows`."""
    return _padded(hvd.allgather(tensor, max_rows=max_rows, **options), max_rows)


def exchange_up_to(tensor, splits, max_rows, **options):
    rows, received = hvd.alltoall(tensor, splits, max_rows=max_rows, **options)
    return _padded(rows, max_rows), received


def _padded(matrix, rows):
    places = tf.one_hot(tf.range(tf.shape(matrix)[0]), rows, dtype=matrix.dtype)
    return tf.matmul(places, matrix, transpose_a=True)
