"""The parts of scripts/test-gpu: the jobs that they start, and what each must show."""

import os
import re
from collections.abc import Mapping, Sequence
from functools import partial

from tests.gpu import launcher_parts, suite_parts
from tests.gpu.hardware_jobs import (
    HOST_MEMORY,
    LIBRARY,
    REHEARSAL,
    Machine,
    expect,
    fills_gpu,
    launch,
    launch_on_library,
    need_gpu_in,
    need_modules,
    program,
)
from tests.gpu.part_runner import Attempt, Failed, NotRun, Part

# From this version on, NCCL_MULTI_RANK_GPU_ENABLE lets ranks share a GPU.
MULTI_RANK_VERSION = 23000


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


def killed_peer_async(machine: Machine, attempt: Attempt) -> str:
    arguments = program("lost_peer", "checkpoints", attempt.folder)
    flags = ["--grace-time", str(int(attempt.seconds) + 1)]
    variables = {"HOROVOD_ENABLE_ASYNC_COMPLETION": "1"}
    output, _ = launch_on_library(
        machine, attempt, machine.ranks, arguments, variables, flags, check=False
    )
    expect("so this process ends", output, "no survivor ended itself")
    launch(attempt, 1, program("lost_peer", "inspect", attempt.folder))
    return "a rank that had run ahead ended before it could save the failed step"


def stuck_peer(machine: Machine, attempt: Attempt) -> str:
    arguments = program("lost_peer", "stuck", attempt.folder)
    variables = {"HVDRUN_GPU_TIMEOUT": "6"}
    output, _ = launch_on_library(machine, attempt, machine.ranks, arguments, variables)
    expect("has not finished an operation in 6 s", output, "the error does not name the deadline")
    if output.count("the checkpoint is sound") != machine.ranks:
        raise Failed("not every rank kept a sound checkpoint")
    return "all ranks raised at the deadline, with a free stream and a sound checkpoint"


def elastic(machine: Machine, framework: str, ranks: int, attempt: Attempt) -> str:
    if REHEARSAL and framework == "jax":
        raise NotRun("JAX has no GPU to keep busy on the doubles")
    need_gpu_in(framework, attempt)
    flags = ["--min-np", "2", "--blacklist-cooldown-range", "600", "600"]
    arguments = program("jax_lost_peer") if framework == "jax" else program("lost_peer", "elastic")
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
    suite = partial(suite_parts.part, machine)

    def script(name: str, file: str, modules: list[str], **options: list[str]) -> Part:
        run = partial(example, machine, file, modules, **options)
        about = f"examples/{file}.py, as a user runs it"
        fills = fills_gpu(machine, modules[0], ranks)
        return Part(f"example-{name}", about, run, 80, ranks, fills_gpu=fills)

    def timed(
        name: str, about: str, module: str, seconds: float, size: int = ranks, **variables: str
    ) -> Part:
        run = partial(benchmark, machine, module, size, variables)
        return Part(name, about, run, seconds, alone=True)

    return [
        Part(
            "first", "an allreduce that needs hvdrun's kernels", partial(first, machine), 60, ranks
        ),
        suite("torch-library"),
        Part("killed-peer", "a rank dies in a step", partial(killed_peer, machine), 70, ranks),
        Part("elastic", "the job recovers", partial(elastic, machine, "torch", three), 80, three),
        Part(
            "jax-elastic",
            "the same in JAX",
            partial(elastic, machine, "jax", three),
            80,
            three,
            fills_gpu=fills_gpu(machine, "jax", three),
        ),
        Part(
            "killed-peer-async",
            "a rank dies while the others run ahead of their GPUs",
            partial(killed_peer_async, machine),
            70,
            ranks,
        ),
        Part("stuck-peer", "a rank's stream is stuck", partial(stuck_peer, machine), 70, ranks),
        suite("jax-library"),
        script("torch", "pytorch_digits", ["torch"]),
        script("jax", "jax_digits", ["jax", "optax"]),
        suite("torch-hardware"),
        suite("collectives-library"),
        suite("back-end"),
        *launcher_parts.parts(machine),
        suite("torch-single"),
        suite("jax-single"),
        suite("torch-host"),
        suite("collectives-host"),
        suite("collectives-single"),
        suite("torch-training"),
        suite("torch-loops"),
        suite("jax-training"),
        suite("jax-habits"),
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
        suite("jax-host"),
        script(
            "elastic",
            "pytorch_elastic",
            ["torch"],
            flags=["--min-np", "1"],
            options=["--epochs", "10"],
        ),
        script("keras", "keras_digits", ["jax", "keras"]),
        suite("keras-jax"),
        suite("keras-torch"),
        suite("tensorflow-library"),
        script("tensorflow", "tensorflow_digits", ["tensorflow", "keras"]),
        suite("tensorflow-single"),
        suite("tensorflow-host"),
    ]
