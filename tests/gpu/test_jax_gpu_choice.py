"""Which GPU a JAX rank computes on. The host has four, in the driver's double."""

import json
import re
import subprocess
import sys

import pytest

from tests.python.scripts import assert_ok
from tests.support.doubles import library_path
from tests.support.jobs import Layout, job_env, run_job

COMMAND = [sys.executable, "-m", "tests.gpu.jax_gpu_choice"]
IMPORT = "import hvdrun.jax as hvd"
ALL = [0, 1, 2, 3]
LAUNCHER = {"HOROVOD_LOCAL_RANK": "2", "HOROVOD_LOCAL_SIZE": "4", "JAX_LOCAL_DEVICE_IDS": "2"}
MPIRUN = {"OMPI_COMM_WORLD_LOCAL_RANK": "5", "OMPI_COMM_WORLD_LOCAL_SIZE": "6"}
SRUN = {"SLURM_LOCALID": "3", "SLURM_NODEID": "2", "SLURM_STEP_TASKS_PER_NODE": "8(x2),4"}


@pytest.fixture
def env(clean_env, build_dir):
    drivers = library_path(build_dir, "cuda_driver")
    return job_env(clean_env, {"LD_LIBRARY_PATH": drivers, "DOUBLE_NVIDIA_GPUS": "4"})


def choices_of(job):
    """For each rank: the GPU that computes, those that JAX has, and whether it preallocates."""
    assert_ok(job)
    return sorted(tuple(json.loads(text)) for text in re.findall(r"choice (.*)", job.stdout))


def run_alone(script, env):
    return subprocess.run([*COMMAND, script], env=env, capture_output=True, text=True, check=False)


@pytest.mark.parametrize(
    ("starter", "script"),
    [
        ("local", f"{IMPORT}; hvd.init()"),
        # No variable gives the local rank here, so it is known only after init.
        pytest.param("bare", f"{IMPORT}; hvd.init()", marks=pytest.mark.full),
        pytest.param("local", "import keras, hvdrun.keras as k; k.init()", marks=pytest.mark.full),
    ],
)
def test_each_rank_of_a_job_gets_its_own_gpu(env, starter, script):
    job = run_job([*COMMAND, script], Layout(starter, (2,)), env | {"KERAS_BACKEND": "jax"})
    assert choices_of(job) == [(0, [0], True), (1, [1], True)]


@pytest.mark.full
def test_a_back_end_that_starts_before_the_local_rank_is_known_gets_a_default_device(env):
    job = run_job([*COMMAND, f"{IMPORT}; jax.devices(); hvd.init()"], Layout("bare", (2,)), env)
    assert choices_of(job) == [(0, ALL, True), (1, ALL, True)]


#: The variables, the script, and the choice that follows.
CASES = {
    "more ranks than GPUs": (MPIRUN, IMPORT, (1, [1], False)),
    "JAX was used before the import": (LAUNCHER, f"jax.devices(); {IMPORT}", (2, ALL, True)),
    "the script sets a mask": (
        LAUNCHER,
        f"{IMPORT}; os.environ['CUDA_VISIBLE_DEVICES'] = '2,3'",
        (0, [0, 1], True),
    ),
}
FULL_CASES = {
    "the script sets a mask for all ranks": (
        LAUNCHER,
        f"{IMPORT}; os.environ['CUDA_VISIBLE_DEVICES'] = '3,2,1,0'",
        (2, [2], True),
    ),
    "the only rank": ({}, f"{IMPORT}; hvd.init()", (0, ALL, True)),
    "srun": (SRUN, IMPORT, (3, [3], True)),
    "mpirun inside srun": (SRUN | MPIRUN, IMPORT, (1, [1], False)),
    "srun gives each rank two": (
        SRUN | {"SLURM_GPUS_PER_TASK": "2", "CUDA_VISIBLE_DEVICES": "2,3"},
        IMPORT,
        (0, [0, 1], True),
    ),
    "a wrapper gives each rank one": (
        LAUNCHER | {"CUDA_VISIBLE_DEVICES": "2"},
        IMPORT,
        (0, [0], True),
    ),
    "an elastic slot beside empty ones": (
        LAUNCHER | {"HOROVOD_LOCAL_SIZE": "1"},
        IMPORT,
        (2, [2], True),
    ),
    "the user names GPUs": (LAUNCHER | {"JAX_LOCAL_DEVICE_IDS": "1,3"}, IMPORT, (1, [1, 3], True)),
    "the script sets JAX's option": (
        LAUNCHER,
        f"{IMPORT}; jax.config.update('jax_cuda_visible_devices', '3')",
        (3, [3], True),
    ),
    "the script sets a default device": (
        LAUNCHER,
        f"jax.config.update('jax_default_device', jax.devices()[1]); {IMPORT}",
        (1, ALL, True),
    ),
    "the user wants preallocation": (
        MPIRUN | {"XLA_PYTHON_CLIENT_PREALLOCATE": "true"},
        IMPORT,
        (1, [1], True),
    ),
}


@pytest.mark.parametrize(
    "name", [*CASES, *(pytest.param(name, marks=pytest.mark.full) for name in FULL_CASES)]
)
def test_the_choice(env, name):
    variables, script, expected = (CASES | FULL_CASES)[name]
    job = run_alone(script, env | variables)
    assert choices_of(job) == [expected]
    assert "Warning" not in job.stderr


@pytest.mark.full
def test_amd_gpus_are_counted_by_the_library_that_the_plug_in_has_loaded(env, tmp_path):
    source, library = tmp_path / "hip.c", tmp_path / "libamdhip64.so.7"
    source.write_text(
        "int hipInit(unsigned flags) { return 0; }\n"
        "int hipGetDeviceCount(int* count) { *count = 3; return 0; }\n"
    )
    subprocess.run(["cc", "-shared", "-o", library, source], check=True)
    job = run_alone(IMPORT, env | MPIRUN | {"HIP_LIBRARY": str(library)})
    assert choices_of(job) == [(2, [2], False)]


@pytest.mark.full
def test_arrays_made_on_the_wrong_gpu_get_a_warning(env):
    job = run_alone(f"early = jax.numpy.ones(2); {IMPORT}", env | LAUNCHER)
    assert choices_of(job) == [(2, ALL, True)]
    assert "it has already made arrays on" in job.stderr


@pytest.mark.full
def test_a_bad_list_of_gpus_is_named(env):
    job = run_alone(IMPORT, env | {"JAX_LOCAL_DEVICE_IDS": "gpu1"})
    assert "JAX_LOCAL_DEVICE_IDS is 'gpu1': expected GPU numbers" in job.stderr
