"""The product's GPU code against doubles of the vendors' libraries, on each route."""

from dataclasses import dataclass, field

import pytest

from tests.support.jobs import Layout, Suite, run_suite

AVERAGES = ("tests.gpu.suites.averages",)
ANY_ROUTE = ("tests.gpu.suites.collectives", "tests.gpu.suites.ordering", *AVERAGES)
LIBRARY = (*ANY_ROUTE, "tests.gpu.suites.library")
TORCH = ("tests.gpu.suites.torch_gpu", "tests.gpu.suites.torch_other_device")
VARIABLES = {"HOROVOD_LOG_LEVEL": "info", "HOROVOD_DYNAMIC_PROCESS_SETS": "1"}
HARSHEST = {"DOUBLE_NCCL_SERIAL": "1", "HOROVOD_THREAD_AFFINITY": "0,0,0"}
STAGED = "GPU tensors go through host memory, because "


@dataclass
class Setup:
    modules: tuple[str, ...]
    layout: Layout
    says: str | None
    env: dict[str, str] = field(default_factory=dict)
    full: bool = False


SETUPS = {
    "nccl": Setup(LIBRARY, Layout("local", (3,)), "go through NCCL 2.27.7", HARSHEST),
    # At this size the sum of the largest float64s, each times a rounded 1/n, overflows.
    "nccl-5": Setup(AVERAGES, Layout("local", (5,)), "go through NCCL"),
    "bounded": Setup(
        ("tests.gpu.suites.bounded",), Layout("local", (3,)), None, {"DOUBLE_GPU_MEMORY_MB": "130"}
    ),
    "nccl-gloo": Setup(LIBRARY, Layout("gloo", (2, 2)), "go through NCCL", full=True),
    "rccl-mpi": Setup(LIBRARY, Layout("mpi", (1, 1)), "go through RCCL", {"GPU_VENDORS": "rocm"}),
    "alone": Setup(ANY_ROUTE, Layout("local", (1,)), None),
    "shared": Setup(
        ANY_ROUTE,
        Layout("local", (3,)),
        "share the GPU 0000:1A:00.0",
        {"GPU_SHARED": "1"},
    ),
    "mixed-gloo": Setup(
        ANY_ROUTE,
        Layout("gloo", (1, 1)),
        STAGED + "rank 0 on node1 has an NVIDIA GPU and rank 1 on node2 an AMD one",
        {"GPU_VENDORS": "cuda,rocm"},
        full=True,
    ),
    "torch": Setup(TORCH, Layout("local", (2,)), "tensors go through host memory, because hvdrun"),
    "torch-shared": Setup(TORCH, Layout("local", (2,)), STAGED, {"GPU_SHARED": "1"}, full=True),
}


def parameter(name, *values):
    setup = SETUPS[name]
    marks = [pytest.mark.full] * setup.full
    marks += [pytest.mark.cluster] * (setup.layout.backend != "local")
    return pytest.param(name, *values, marks=marks)


@pytest.fixture(scope="module")
def results(request, gpu_env, tmp_path_factory):
    finished = {}

    def of(name):
        setup = SETUPS[name]
        if setup.layout.backend != "local":
            request.getfixturevalue("cluster_available")
        if name not in finished:
            suite = Suite(*setup.modules, env={**VARIABLES, **setup.env})
            finished[name] = run_suite(suite, setup.layout, gpu_env, tmp_path_factory.mktemp(name))
        return finished[name]

    return of


@pytest.mark.parametrize(
    ("name", "case"),
    [parameter(name, case) for name in SETUPS for case in Suite(*SETUPS[name].modules).cases],
)
def test_case(results, name, case):
    results(name).check(case)


@pytest.mark.parametrize("name", [parameter(name) for name in SETUPS if SETUPS[name].says])
def test_the_route_is_told_once(results, name):
    job = results(name).job
    told = [line for line in job.stderr.splitlines() if SETUPS[name].says in line]
    assert len(told) == 1, job.stderr
