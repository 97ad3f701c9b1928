"""Runs the script in its argument on a JAX with a pretended GPU plug-in, and prints which GPUs the
plug-in was given, which of them computes, and whether it takes memory in advance.

The plug-in reads its options at the moments when the real ones do, and through JAX's own code. Its
devices are CPU ones. It has as many as the driver's double reports.
"""

import ctypes
import json
import os
import sys

import jax
from jax._src import hardware_utils, xla_bridge
from jaxlib import xla_client

PLATFORM = "rocm" if "HIP_LIBRARY" in os.environ else "cuda"
started = {}


def count_gpus():
    count = ctypes.c_int()
    if PLATFORM == "rocm":
        ctypes.CDLL(os.environ["HIP_LIBRARY"]).hipGetDeviceCount(ctypes.byref(count))
    else:
        ctypes.CDLL("libcuda.so.1").cuDeviceGetCount(ctypes.byref(count))
    return count.value


def discover_plugin():
    count_gpus()  # A plug-in loads the vendor's libraries.
    options = xla_client.generate_pjrt_gpu_plugin_options()
    xla_bridge.register_backend_factory(
        PLATFORM,
        lambda: xla_bridge.make_pjrt_c_api_client(PLATFORM, options),
        priority=500,
        fail_quietly=False,
        c_api=object(),
    )


def make_client(name, options, distributed_client):
    gpus = range(count_gpus())
    started["gpus"] = [gpu for gpu in gpus if gpu in options.get("visible_devices", gpus)]
    started["preallocates"] = options.get("preallocate", True)
    assert started["gpus"], f"no supported devices found for platform {name}"
    return xla_client.make_cpu_client(num_devices=len(started["gpus"]))


if __name__ == "__main__":
    xla_bridge._plugin_callbacks.clear()  # JAX's own would call into the plug-in.
    xla_bridge.discover_pjrt_plugins = discover_plugin
    hardware_utils.has_visible_nvidia_gpu = lambda: True
    xla_client.pjrt_plugin_initialized = lambda name: True
    xla_client.make_c_api_client = make_client

    exec(sys.argv[1])
    (device,) = (jax.numpy.ones(2) + 1).devices()
    own = started["gpus"][jax.local_devices(backend=PLATFORM).index(device)]
    print("choice", json.dumps([own, started["gpus"], started["preallocates"]]))
