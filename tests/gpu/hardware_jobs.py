"""The machine that scripts/test-gpu runs on, and how its parts start jobs there."""

import importlib.util
import json
import os
import re
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from tests.gpu.part_runner import Attempt, Failed, NotRun

REHEARSAL = "DOUBLE_RUNTIME" in os.environ
LIBRARY, HOST_MEMORY = r"go through ([NR]CCL [\d.]+)", "go through (host memory), because"
# NCCL refuses two ranks on one GPU unless it takes them for two hosts.
AS_SEPARATE_HOSTS = ["sh", "-c", 'NCCL_HOSTID=process$$ exec "$@"', "sh"]
FINDS_A_GPU = {
    "jax": "import jax; jax.devices('gpu')",
    "tensorflow": "import tensorflow as tf; assert tf.config.list_physical_devices('GPU')",
}


@dataclass(frozen=True)
class Machine:
    gpus: int = 1
    name: str = ""
    is_nvidia: bool = True
    #: The version code of NCCL or RCCL.
    library_version: int = 0
    #: Variables that name PyTorch's libraries, for a program that does not load PyTorch.
    libraries: dict[str, str] = field(default_factory=dict)

    @property
    def ranks(self) -> int:
        return max(2, min(self.gpus, 8))

    def __str__(self) -> str:
        if REHEARSAL:
            return f"A REHEARSAL on {self.gpus} double(s) of a GPU"
        shared = ". Ranks share it, so timings show overheads and not a link" * (self.gpus == 1)
        return f"{self.gpus} x {self.name}{shared}"


def program(name: str, *arguments: object) -> list[object]:
    return ["-m", f"tests.gpu.programs.{name}", *arguments]


def survey(attempt: Attempt) -> Machine:
    """In a process of its own, since a broken driver can hang or crash."""
    answer = attempt.folder / "machine.json"
    attempt.run([sys.executable, *program("survey", answer)])
    return Machine(**json.loads(answer.read_text()))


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


def fills_gpu(machine: Machine, framework: str, ranks: int) -> bool:
    """On a GPU of its own, JAX reserves three quarters of the memory."""
    return framework == "jax" and ranks <= machine.gpus


def launch(
    attempt: Attempt,
    ranks: int,
    arguments: Sequence[object],
    variables: Mapping[str, str] = {},
    before: Sequence[str] = (),
    *,
    check: bool = True,
) -> subprocess.CompletedProcess[str]:
    """`before` holds the launcher's flags, and then any wrapper of the program."""
    command = ["hvdrun", "-np", ranks, *before, sys.executable, *arguments]
    usual = {"HOROVOD_LOG_LEVEL": "info", "HOROVOD_DYNAMIC_PROCESS_SETS": "1", "NCCL_DEBUG": "WARN"}
    return attempt.run(command, {**usual, **variables}, check=check)


def expect(pattern: str, output: str, otherwise: str) -> str:
    """Returns the pattern's last group, or all of it."""
    if found := re.search(pattern, output):
        return found[found.lastindex or 0]
    raise Failed(otherwise)


def launch_on_library(
    machine: Machine,
    attempt: Attempt,
    ranks: int,
    arguments: Sequence[object],
    variables: Mapping[str, str] = {},
    flags: Sequence[str] = (),
    *,
    check: bool = True,
) -> tuple[str, str]:
    """Returns the output and the name of the library. With a GPU each, no variable asks for it."""
    if machine.gpus < ranks:
        variables = {**variables, "HVDRUN_GPU_COLLECTIVES": "vendor", "NCCL_SOCKET_IFNAME": "lo"}
        flags = [*flags, *AS_SEPARATE_HOSTS]
    output = launch(attempt, ranks, arguments, variables, flags, check=check).stdout
    return output, expect(LIBRARY, output, "the tensors did not go through NCCL or RCCL")
