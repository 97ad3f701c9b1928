"""The parts of scripts/test-gpu that run suites of cases, each suite as one job."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from tests.gpu.hardware_jobs import (
    HOST_MEMORY,
    REHEARSAL,
    Machine,
    expect,
    fills_gpu,
    launch,
    launch_on_library,
    need_gpu_in,
    need_modules,
)
from tests.gpu.part_runner import Attempt, Failed, NotRun, Part


@dataclass(frozen=True)
class Job:
    about: str
    framework: str
    modules: Sequence[str]
    #: "library", "host" or "single". None is for cases that make no use of hvd's GPU routes.
    route: str | None
    seconds: float
    #: The packages that it needs besides the framework.
    needs: Sequence[str] = ()
    runs_on_doubles: bool = True


def in_folder(folder: str, names: str) -> list[str]:
    return [f"tests.{folder}.suites.{name}" for name in names.split()]


def on_each_route(
    name: str, framework: str, modules: Sequence[str], seconds: float, needs: Sequence[str] = ()
) -> dict[str, Job]:
    ways = {"library": "through NCCL or RCCL", "host": "through host memory", "single": "alone"}
    return {
        f"{name}-{route}": Job(
            f"the {name} suites {way}", framework, modules, route, seconds, needs
        )
        for route, way in ways.items()
    }


def cpu_suites(about: str, framework: str, modules: Sequence[str], route: str, *needs: str) -> Job:
    """Suites that compare training with one process. The CPU's tests run them too."""
    return Job(about, framework, modules, route, 150, ["pytest", *needs], runs_on_doubles=False)


def torch_on_gpu(names: str) -> list[str]:
    return in_folder("gpu", "tensors_on_gpu") + in_folder("python", names)


SHARED = in_folder("frameworks", "matrix gradients")
KERAS = in_folder("frameworks", "keras_callbacks keras_uneven keras_drift")
JOBS = {
    **on_each_route(
        "collectives", "torch", in_folder("gpu", "collectives averages"), 100, ["ml_dtypes"]
    ),
    **on_each_route("torch", "torch", in_folder("gpu", "torch_gpu"), 100),
    **on_each_route("jax", "jax", in_folder("gpu", "xla_gpu") + SHARED, 120),
    **on_each_route(
        "tensorflow",
        "tensorflow",
        in_folder("gpu", "xla_gpu" if REHEARSAL else "tf_hardware") + SHARED,
        170,
    ),
    "torch-hardware": Job(
        "PyTorch's allocator, streams, mixed precision and CUDA graphs",
        "torch",
        in_folder("gpu", "torch_hardware"),
        "library",
        120,
        runs_on_doubles=False,
    ),
    "back-end": Job(
        "the back end for torch.distributed, in a stream of the program's",
        "torch",
        in_folder("gpu", "back_end_streams back_end_futures"),
        None,
        60,
        runs_on_doubles=False,
    ),
    "torch-training": cpu_suites(
        "the optimizer's options, uneven data and SyncBatchNorm",
        "torch",
        torch_on_gpu("torch_optimizer torch_habits torch_uneven torch_state"),
        "library",
    ),
    "torch-loops": cpu_suites(
        "random training loops, the drift check and the mesh",
        "torch",
        torch_on_gpu("torch_random_loops torch_drift torch_gradients torch_mesh"),
        "host",
        "ml_dtypes",
    ),
    "jax-training": cpu_suites(
        "the Optax wrapper and its drift check",
        "jax",
        in_folder("frameworks", "jax_optimizer jax_drift"),
        "library",
        "optax",
    ),
    "jax-habits": cpu_suites(
        "batch statistics, common training loops and errors in JAX",
        "jax",
        in_folder("frameworks", "jax_statistics jax_habits jax_errors"),
        "host",
        "optax",
    ),
    "keras-jax": cpu_suites("Model.fit on JAX", "jax", KERAS, "host", "keras"),
    "keras-torch": cpu_suites("Model.fit on PyTorch", "torch", KERAS, "host", "keras"),
}


def run_job(machine: Machine, job: Job, attempt: Attempt) -> str:
    """Returns the route that was taken."""
    worker = ["-m", "tests.support.suite_worker", attempt.folder, *job.modules]
    variables = {"SUITE_FRAMEWORK": job.framework, "KERAS_BACKEND": job.framework}
    if job.route is None:
        launch(attempt, 2, worker, variables)
        return "2 ranks"
    if job.route == "library":
        return launch_on_library(machine, attempt, machine.ranks, worker, variables)[1]
    if job.route == "host":
        output = launch(attempt, 2, worker, variables | {"HVDRUN_GPU_COLLECTIVES": "host"}).stdout
        return expect(HOST_MEMORY, output, "the tensors did not go through host memory")
    if re.search(HOST_MEMORY, launch(attempt, 1, worker, variables).stdout):
        raise Failed("the tensors went through host memory")
    return "one rank"


def run_and_count(machine: Machine, job: Job, attempt: Attempt) -> str:
    if REHEARSAL and not job.runs_on_doubles:
        raise NotRun("its tensors must be on a real GPU")
    need_modules(*job.needs)
    need_gpu_in(job.framework, attempt)
    try:
        taken, trouble = run_job(machine, job, attempt), ""
    except Failed as reason:
        taken, trouble = "", str(reason)
    reports = sorted(attempt.folder.glob("rank*.jsonl"))
    outcomes = [json.loads(line) for file in reports for line in file.read_text().splitlines()]
    failures = {case: failure for case, failure in reversed(outcomes) if failure}
    attempt.details = "".join(f"{case}: {failure}" for case, failure in failures.items())
    passed = len({case for case, _ in outcomes}) - len(failures)
    if trouble or failures or passed == 0:
        raise Failed(f"{trouble}; {passed} cases passed; failed: {', '.join(failures) or 'none'}")
    return f"{passed} cases, {taken}"


def part(machine: Machine, name: str) -> Part:
    job = JOBS[name]
    ranks = {"library": machine.ranks, "single": 1}.get(job.route, 2)
    run, fills = partial(run_and_count, machine, job), fills_gpu(machine, job.framework, ranks)
    return Part(name, job.about, run, job.seconds, ranks, fills_gpu=fills)
