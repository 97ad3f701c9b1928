"""Listed before the frameworks' shared suites, it has TensorFlow run them on a real GPU."""

import tensorflow as tf

from tests.frameworks.suites.modes import each_mode, fw, hvd

# As a user's script does it. TensorFlow then calls every rank's GPU number 0.
hvd.init()
gpus = tf.config.list_physical_devices("GPU")
own = gpus[hvd.local_rank() % len(gpus)]
tf.config.set_visible_devices(own, "GPU")
tf.config.experimental.set_memory_growth(own, True)
# The suites pad their results with a matrix product, which must keep all the digits of float32.
tf.config.experimental.enable_tensor_float_32_execution(False)


@each_mode
def case_results_come_from_the_gpu(mode: str) -> None:
    """Otherwise the suites that follow would pass on the CPU."""
    assert "GPU" in fw.MODES[mode](hvd.allreduce)(tf.ones(3)).device
