"""Listed before the frameworks' shared suites, it has them run on a GPU: on the doubles if
DOUBLE_RUNTIME is set, and else on real ones, through JAX."""

import os

import numpy as np

from tests.frameworks.suites.modes import check, each_mode, fw, hvd

ON_DOUBLES = "DOUBLE_RUNTIME" in os.environ
if ON_DOUBLES:
    from tests.gpu import double, posing_xla  # noqa: F401
else:
    from hvdrun.jax import _own_gpu


def platform_of(device):
    return "rocm" if "rocm" in device.client.platform_version.lower() else "cuda"


def error_of(mode, function, *arguments):
    try:
        fw.run(mode, function, *arguments)
    except Exception as error:
        if hasattr(hvd, "clear_failure"):
            hvd.clear_failure()
        return str(error)
    return ""


@each_mode
def case_results_come_from_the_gpu(mode):
    """Otherwise the suites that follow would pass on the CPU."""
    ones = np.ones(3, "float32")
    if ON_DOUBLES:
        before = double.count("cudaStreamWaitEvent")
        check(fw.run(mode, hvd.allreduce, ones), ones)
        assert double.count("cudaStreamWaitEvent") > before
    else:
        (device,) = fw.MODES[mode](hvd.allreduce)(ones).devices()
        assert device.platform == "gpu"
        # The binding has picked it. The ranks are on one host, and share only if they must.
        gpus = hvd.allgather_object(device.local_hardware_id)
        assert gpus == [rank % len(set(gpus)) for rank in range(hvd.size())]
        assert len(set(gpus)) == min(hvd.size(), _own_gpu._gpu_count(platform_of(device)))


def case_a_bound_that_is_exceeded_leaves_the_job_usable():
    rows = np.ones((5000, 2), "float32")
    assert "more than max_rows=3" in error_of("xla", lambda t: hvd.allgather(t, max_rows=3), rows)
    check(fw.run("xla", hvd.allreduce, rows), rows)


def case_a_mismatch_leaves_the_job_usable():
    message = error_of("xla", hvd.allreduce, np.ones(1 + hvd.rank()))
    assert ("disagree on the shape" in message) == (hvd.size() > 1)
    check(fw.run("xla", hvd.allreduce, np.ones(2)), np.ones(2))
