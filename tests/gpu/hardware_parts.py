"""The parts of scripts/test-gpu: the jobs that they start, and what each must show."""

import importlib.util
import json
import os
import re
import sys
from collections.abc import Mapping, Sequence
from functools import partial

from tests.gpu import launcher_parts
from tests.gpu.hardware_jobs import (
    HOST_MEMORY,
    LIBRARY,
    REHEARSAL,
    Machine,
    expect,
    launch,
    launch_on_library,
    program,
)
from tests.gpu.part_runner import Attempt, Failed, NotRun, Part

SHARED_SUITES = ["tests.frameworks.suites.matrix", "tests.frameworks.suites.gradients"]
SUITES = {
    "torch": ["tests.gpu.suites.torch_gpu"],
    "jax": ["tests.gpu.suites.xla_gpu", *SHARED_SUITES],
    "tensorflow": [f"tests.gpu.suites.{'xla_gpu' if REHEARSAL else 'tf_hardware'}", *SHARED_SUITES],
}
FINDS_A_GPU = {
    "jax": "import jax; jax.devices('gpu')",
    "tensorflow": "import tensorflow as tf; assert tf.config.list_physical_devices('GPU')",
}
# From this version on, NCCL_MULTI_RANK_GPU_ENABLE lets ranks share a GPU.
MULTI_RANK_VERSION = 23000


def need_modules(*names: str) -> None:
    for name in names:
        if importlib.util.find_spec(name) is None:
            raise NotRun(f"{name} is not installed")


_finds_a_gpu: dict[str, bool] = {}


def need_gpu_in(framework: str, attempt: Attempt) -> None:
    need_modules(framework)
    if REHEARSAL or framework == "torch":
        return
    if framework not in _finds_a_gpu:
        # This process only looks, and must leave the memory to the parts beside it.
        frugal = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
        asked = attempt.run([sys.executable, "-c", FINDS_A_GPU[framework]], frugal, check=False)
        _finds_a_gpu[framework] = asked.returncode == 0
    if not _finds_a_gpu[framework]:
        raise NotRun(f"{framework} sees no GPU here")


def first(machine: Machine, attempt: Attempt) -> str:
    _, library = launch_on_library(machine, attempt, machine.ranks, program("first_allreduce"))
    return f"{machine.ranks} ranks through {library}; hvdrun's kernels scaled and packed"


def multi_rank_gpu(machine: Machine, attempt: Attempt) -> str:
    if not machine.is_nvidia or machine.library_version < MULTI_RANK_VERSION:
        found = machine.library_version if machine.is_nvidia else "RCCL"
        raise NotRun(f"it needs NCCL of version code {MULTI_RANK_VERSION}, and here is {found}")
    variables = {"HVDRUN_GPU_COLLECTIVES": "vendor", "NCCL_MULTI_RANK_GPU_ENABLE": "1"}
    variables["CUDA_VISIBLE_DEVICES"] = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
    output = launch(attempt, 2, program("first_allreduce"), variables).stdout
    return "2 ranks on one GPU through " + expect(LIBRARY, output, "NCCL was not used")


def run_suites(
    machine: Machine, framework: str, modules: Sequence[str], route: str, attempt: Attempt
) -> str:
    """Returns the route that was taken."""
    worker = ["-m", "tests.support.suite_worker", attempt.folder, *modules]
    variables = {"SUITE_FRAMEWORK": framework}
    if route == "library":
        return launch_on_library(machine, attempt, machine.ranks, worker, variables)[1]
    if route == "host":
        output = launch(attempt, 2, worker, variables | {"HVDRUN_GPU_COLLECTIVES": "host"}).stdout
        return expect(HOST_MEMORY, output, "the tensors did not go through host memory")
    if re.search(HOST_MEMORY, launch(attempt, 1, worker, variables).stdout):
        raise Failed("the tensors went through host memory")
    return "one rank"


def suites(
    machine: Machine, framework: str, modules: Sequence[str], route: str, attempt: Attempt
) -> str:
    need_gpu_in(framework, attempt)
    try:
        taken, trouble = run_suites(machine, framework, modules, route, attempt), ""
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


def torch_hardware(machine: Machine, attempt: Attempt) -> str:
    if REHEARSAL:
        raise NotRun("the doubles have neither PyTorch's real allocator nor CUDA graphs")
    return suites(machine, "torch", ["tests.gpu.suites.torch_hardware"], "library", attempt)


def killed_peer(machine: Machine, attempt: Attempt) -> str:
    arguments = program("lost_peer", "checkpoints", attempt.folder)
    flags = ["--grace-time", str(int(attempt.seconds) + 1)]
    output, _ = launch_on_library(
        machine, attempt, machine.ranks, arguments, {}, flags, check=False
    )
    sound, survivors = output.count("the checkpoint is sound"), machine.ranks - 1
    if sound != survivors:
        raise Failed(f"{sound} of {survivors} survivor(s) raised and kept a sound checkpoint")
    return f"{survivors} survivor(s) raised, with a free stream and a sound checkpoint"


def elastic(machine: Machine, ranks: int, attempt: Attempt) -> str:
    flags = ["--min-np", "2", "--blacklist-cooldown-range", "600", "600"]
    arguments = program("lost_peer", "elastic")
    output, _ = launch_on_library(machine, attempt, ranks, arguments, {}, flags)
    if output.count("the weights are those of an undisturbed run") != ranks - 1:
        raise Failed(f"there were not {ranks - 1} survivors with the right weights")
    return f"from {ranks} ranks to {ranks - 1}, ending at the weights of an undisturbed run"


def memory(machine: Machine, ranks: int, attempt: Attempt) -> str:
    output, _ = launch_on_library(machine, attempt, ranks, program("process_set_memory"))
    return expect(r"a process set took .*", output, "it gave no figures") + "; a clean exit"


def example(
    machine: Machine,
    script: str,
    modules: Sequence[str],
    attempt: Attempt,
    flags: Sequence[str] = (),
    options: Sequence[str] = (),
) -> str:
    """As a user runs it: no variable chooses its route, its GPU or its memory."""
    need_modules(*modules, "sklearn")
    need_gpu_in(modules[0], attempt)
    variables = {"KERAS_BACKEND": modules[0]}
    arguments = [f"examples/{script}.py", *options]
    output = launch(attempt, machine.ranks, arguments, variables, flags).stdout
    accuracy = float(expect(r"test accuracy:? ([\d.]+)%", output, "it printed no accuracy"))
    if accuracy < 80:
        raise Failed(f"the accuracy is only {accuracy}%")
    if len(set(re.findall(r"weights (\w{12})", output))) > 1:
        raise Failed("the ranks ended with different weights")
    if REHEARSAL:
        return f"accuracy {accuracy}%, on the CPU"
    wanted = LIBRARY if machine.gpus >= machine.ranks else HOST_MEMORY
    route = expect(wanted, output, f"its log has no line with {wanted!r}")
    return f"accuracy {accuracy}%, {machine.ranks} ranks through {route}"


def benchmark(
    machine: Machine, name: str, ranks: int, variables: Mapping[str, str], attempt: Attempt
) -> str:
    # torch.distributed does not run on the doubles.
    arguments = ["-m", f"benchmarks.{name}", *(["--rehearse"] if REHEARSAL else [])]
    if REHEARSAL or ranks == 1:
        output = launch(attempt, ranks, arguments, variables).stdout
    else:
        output, _ = launch_on_library(machine, attempt, ranks, arguments, variables)
    attempt.details = "\n".join(re.findall(r"\| .* \|", output))
    ratios = re.findall(r"\| ([^|]+) \|[^|]+\|[^|]+\| ([\d.]+ \([^|]+\)) \|", output)
    if not ratios:
        raise Failed("it printed no figures")
    return "speed-up: " + "; ".join(f"{title} {ratio}" for title, ratio in ratios)


def bench_command(machine: Machine, attempt: Attempt) -> str:
    output = attempt.run(["hvdrun", "bench", "-np", machine.ranks], machine.libraries).stdout
    attempt.details = expect(r"(?s)Allreduce of float32 on GPUs.*?\n\n", output, "it used no GPU")
    wanted = "[NR]CCL" if machine.gpus >= machine.ranks else "host memory"
    return expect(rf"\d+ ranks, through {wanted}", output, f"the route was not {wanted}")


def parts(machine: Machine) -> list[Part]:
    """The most telling come first. The limits are about twice what a part should take."""
    ranks = machine.ranks
    # Two must be left to form a new communicator, or a process set that is not the whole job.
    three = max(ranks, 3)

    def suite(framework: str, route: str, seconds: float) -> Part:
        size = {"library": ranks, "host": 2, "single": 1}[route]
        way = {"library": "through NCCL or RCCL", "host": "through host memory"}
        about = f"the {framework} suites {way.get(route, 'on one rank')}"
        run = partial(suites, machine, framework, SUITES[framework], route)
        return Part(
            f"{framework}-{route}", about, run, seconds, size, fills_gpu=fills(framework, size)
        )

    def script(name: str, file: str, modules: list[str], **options: list[str]) -> Part:
        run = partial(example, machine, file, modules, **options)
        about = f"examples/{file}.py, as a user runs it"
        return Part(f"example-{name}", about, run, 80, ranks, fills_gpu=fills(modules[0], ranks))

    def fills(framework: str, size: int) -> bool:
        """On a GPU of its own, JAX reserves three quarters of the memory."""
        return framework == "jax" and size <= machine.gpus

    def timed(
        name: str, about: str, module: str, seconds: float, size: int = ranks, **variables: str
    ) -> Part:
        run = partial(benchmark, machine, module, size, variables)
        return Part(name, about, run, seconds, alone=True)

    return [
        Part(
            "first", "an allreduce that needs hvdrun's kernels", partial(first, machine), 60, ranks
        ),
        suite("torch", "library", 150),
        Part("killed-peer", "a rank dies in a step", partial(killed_peer, machine), 70, ranks),
        Part("elastic", "the job recovers from that", partial(elastic, machine, three), 80, three),
        suite("jax", "library", 170),
        script("torch", "pytorch_digits", ["torch"]),
        script("jax", "jax_digits", ["jax", "optax"]),
        Part(
            "torch-hardware",
            "PyTorch's allocator, channels_last, and CUDA graphs around a collective",
            partial(torch_hardware, machine),
            120,
            ranks,
        ),
        *launcher_parts.parts(machine),
        suite("torch", "single", 60),
        suite("jax", "single", 120),
        suite("torch", "host", 80),
        Part(
            "multi-rank-gpu",
            "two ranks on one GPU, with NCCL_MULTI_RANK_GPU_ENABLE",
            partial(multi_rank_gpu, machine),
            50,
            2,
        ),
        timed("step", "a training step beside DDP", "gpu_training_step", 90),
        Part(
            "memory",
            "removed process sets give their memory back, and the exit is clean",
            partial(memory, machine, three),
            60,
            alone=True,
        ),
        timed(
            "step-async",
            "the training step with HOROVOD_ENABLE_ASYNC_COMPLETION=1",
            "gpu_training_step",
            90,
            HOROVOD_ENABLE_ASYNC_COMPLETION="1",
        ),
        timed("step-single", "the training step on one rank", "gpu_training_step", 70, 1),
        timed("allreduce", "allreduce beside torch.distributed", "gpu_allreduce", 60),
        Part("bench", "hvdrun bench", partial(bench_command, machine), 40, alone=True),
        suite("jax", "host", 120),
        script(
            "elastic",
            "pytorch_elastic",
            ["torch"],
            flags=["--min-np", "1"],
            options=["--epochs", "10"],
        ),
        script("keras", "keras_digits", ["jax", "keras"]),
        suite("tensorflow", "library", 170),
        script("tensorflow", "tensorflow_digits", ["tensorflow", "keras"]),
        suite("tensorflow", "single", 120),
        suite("tensorflow", "host", 120),
    ]
