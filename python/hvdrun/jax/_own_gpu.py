"""Has each rank compute on a GPU of its own. Left alone, JAX would put them all on GPU 0.

The choice is made at the moment when JAX starts its back ends. Whatever the script has chosen by
then, even after `hvd.init()`, is left as it is.
"""

import ctypes
import os
import re
import warnings
from pathlib import Path
from typing import Any

import jax
import jax.extend.backend

from hvdrun.common import job
from hvdrun.jax import _internals, _local_place

_DEVICE_IDS = "JAX_LOCAL_DEVICE_IDS"
_MASKS = ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES")
_CLIENT_OPTIONS = "jax_pjrt_client_create_options"
# For each of JAX's GPU platforms: the vendor's library, and its functions that start it and count.
_DRIVERS = {
    "cuda": ("libcuda.so.1", "cuInit", "cuDeviceGetCount"),
    "rocm": ("libamdhip64.so", "hipInit", "hipGetDeviceCount"),
}


def choose() -> None:
    """Call it once, when the binding is imported."""
    if not _internals.backends_are_initialized():
        _internals.register_plugin_callbacks(_show_only_own_gpu)
    _default_to_own_gpu()
    job.on_membership_change(lambda changed_set: _default_to_own_gpu())


def _show_only_own_gpu(c_api: Any) -> None:
    """JAX calls this for each plug-in, after it has loaded them and before it starts any."""
    for platform in filter(_is_about_to_start, _DRIVERS):
        if _script_has_chosen(platform):
            continue
        place, option = _local_place.find(), f"jax_{platform}_visible_devices"
        if ids := _ids_from_user(place):
            jax.config.update(option, ids)
        elif _needs_one_gpu(place) and (count := _gpu_count(platform)) != place.gpus_per_task:
            if count > 1:
                jax.config.update(option, str(place.rank % count))
            # The launcher sets the variable only on a host that has a GPU for each rank.
            if 0 < count < place.size and _DEVICE_IDS not in os.environ:
                _turn_preallocation_off()


def _default_to_own_gpu() -> None:
    """For back ends that had started before the import, or before the local rank was known."""
    if not _internals.backends_are_initialized():
        return
    platform = next((name for name in _DRIVERS if name in jax.extend.backend.backends()), None)
    if platform is None or _script_has_chosen(platform):
        return
    place, gpus = _local_place.find(), jax.local_devices(backend=platform)
    if not _needs_one_gpu(place) or len(gpus) == place.gpus_per_task:
        return
    if gpus[0] != jax.local_devices()[0]:
        return  # JAX has been told to compute elsewhere, such as on the CPU.
    own = gpus[int(_ids_from_user(place).partition(",")[0] or place.rank) % len(gpus)]
    if own == gpus[0]:
        return
    jax.config.update("jax_default_device", own)
    if any(gpus[0] in array.devices() for array in jax.live_arrays(platform)):
        warnings.warn(
            f"this rank computes on {own} from now on, but it has already made arrays on "
            f"{gpus[0]}, where JAX keeps the memory that it took for them. Import hvdrun.jax and "
            "call hvd.init() before the first use of JAX",
            RuntimeWarning,
            stacklevel=2,
        )


def _is_about_to_start(platform: str) -> bool:
    wanted = jax.config.values["jax_platforms"]
    is_wanted = not wanted or not {platform, "gpu"}.isdisjoint(wanted.split(","))
    return is_wanted and platform in _internals.backend_factories


def _needs_one_gpu(place: _local_place.LocalPlace) -> bool:
    """In an elastic job the launcher sets the variable even for a host's only rank."""
    return place.size > 1 or bool(os.environ.get(_DEVICE_IDS))


def _ids_from_user(place: _local_place.LocalPlace) -> str:
    """JAX_LOCAL_DEVICE_IDS, unless it holds the launcher's default, which is the local rank."""
    ids = os.environ.get(_DEVICE_IDS, "")
    if ids and not re.fullmatch(r"\d+(,\d+)*", ids):
        raise ValueError(f"{_DEVICE_IDS} is {ids!r}: expected GPU numbers, such as 2 or 2,3")
    return "" if ids == str(place.rank) else ids


def _script_has_chosen(platform: str) -> bool:
    options = jax.config.values
    at_start = Path("/proc/self/environ").read_bytes().split(b"\0")
    # A mask with a GPU for each rank of the host is the job's share, and not this rank's.
    ranks = _local_place.find().size
    masks = [
        os.fsencode(f"{name}={os.environ[name]}")
        for name in _MASKS
        if name in os.environ and len(os.environ[name].split(",")) < ranks
    ]
    return (
        options[f"jax_{platform}_visible_devices"] != "all"
        or options["jax_default_device"] is not None
        or "visible_devices" in (options[_CLIENT_OPTIONS] or "")
        or any(mask not in at_start for mask in masks)
    )


def _gpu_count(platform: str) -> int:
    """0 if the driver does not work, which JAX is about to report."""
    name, start, get_count = _DRIVERS[platform]
    # The plug-in may have brought its own copy, under a name with a version.
    loaded = re.search(rf"/.*/{re.escape(name)}[.\d]*$", Path("/proc/self/maps").read_text(), re.M)
    try:
        driver = ctypes.CDLL(loaded[0] if loaded else name)
    except OSError:
        return 0
    count = ctypes.c_int()
    works = driver[start](0) == 0 and driver[get_count](ctypes.byref(count)) == 0
    return count.value if works else 0


def _turn_preallocation_off() -> None:
    """The plug-in has read its variable by now, but the client's options override that."""
    options = jax.config.values[_CLIENT_OPTIONS] or {}
    if isinstance(options, str):
        options = dict(option.split(":", 1) for option in options.split(";"))
    if os.environ.get("XLA_PYTHON_CLIENT_PREALLOCATE"):
        return
    try:
        jax.config.update(_CLIENT_OPTIONS, {"preallocate": False, **options})
    except ValueError:  # JAX 0.6.0 takes only text, which the plug-in would refuse for this option.
        warnings.warn(
            "ranks share a GPU, and the first will take most of its memory. Set "
            "XLA_PYTHON_CLIENT_PREALLOCATE=false, or upgrade JAX",
            RuntimeWarning,
            stacklevel=2,
        )
