"""TensorFlow's GPU kernels on the device of tests/doubles/tensorflow_device.cc. Its memory holds
every byte inverted, which shows what TensorFlow has left there and what it has copied."""

import itertools

import numpy as np
import tensorflow as tf

from tests.frameworks.suites.modes import check, fw, hvd, named
from tests.gpu import posing_xla  # noqa: F401


def case_tensors_and_results_stay_on_the_device():
    """TensorFlow treats int32 apart, and usually keeps it on the host."""

    def step(tensor):
        greatest = hvd.allreduce(tensor, op=hvd.Max)
        return greatest, hvd.broadcast(greatest, 1), hvd.broadcast(tensor, 1), hvd.allgather(tensor)

    for mode, dtype in itertools.product(["eager", "graph"], ["int32", "int64"]):
        with named(f"{mode}, {dtype}"), tf.device("XPU"):
            results = fw.MODES[mode](step)(tf.constant([5 + hvd.rank()], dtype))
            # The greatest of the inverted numbers is the least of the true ones.
            for result, expected in zip(results, [[5], [5], [6], [5, 6]], strict=True):
                check(result, np.array(expected, dtype))
