"""The parts of scripts/test-gpu that test the launcher: its probe, hang reports and standbys."""

import json
import os
import sys
from functools import partial

from tests.gpu.hardware_jobs import REHEARSAL, Machine, expect, launch, program
from tests.gpu.part_runner import Attempt, Failed, NotRun, Part

BACK_END = "gloo" if REHEARSAL else "nccl"
WATCH_CLOSELY = ["--stall-check-warning-time-seconds", "3"]
STANDBY_SCRIPT = """
import sys
print("a warm start" if "torch" in sys.modules else "a cold start", flush=True)
import torch
import opens_gpu
from tests.gpu.programs import plain_ddp
plain_ddp.main("crash")
"""


def check(machine: Machine, attempt: Attempt) -> str:
    command = ["hvdrun", "check", "--json", "-np", machine.ranks, sys.executable]
    output = attempt.run(command).stdout
    found, _ = json.JSONDecoder().raw_decode(output, output.index("{"))
    [host] = found["hosts"]
    names = [device["name"] for device in host["devices"]]
    if len(names) != machine.gpus or not (REHEARSAL or machine.name.startswith(names[0])):
        raise Failed(f"the probe found {names}, and PyTorch {machine.gpus} x {machine.name}")
    wanted = "[NR]CCL" if machine.gpus >= machine.ranks else "host memory"
    way = expect(wanted, found["gpu_route"]["way"], f"the predicted route is not {wanted}")
    return f"{len(names)} x {names[0]}, driver {', '.join(host['drivers'].values())}; {way}"


def hang(machine: Machine, attempt: Attempt, fault: str, lines: list[str]) -> str:
    flags = [*WATCH_CLOSELY, "--stall-check-shutdown-time-seconds", "6"]
    job = launch(attempt, machine.ranks, program("plain_ddp", fault), {}, flags, check=False)
    found = [expect(line, job.stdout, f"the report has no line with {line!r}") for line in lines]
    if job.returncode != 1:
        raise Failed(f"exit status {job.returncode}")
    return found[0]


def no_false_alarm(machine: Machine, attempt: Attempt) -> str:
    arguments = program("plain_ddp", "long-work")
    output = launch(attempt, machine.ranks, arguments, {}, WATCH_CLOSELY).stdout
    warnings = [line for line in output.splitlines() if line.startswith("hvdrun: warning")]
    if any("share a GPU" not in warning for warning in warnings):
        raise Failed("a healthy job got a warning")
    return expect(f"trained through {BACK_END}", output, "it did not train") + ", with no warning"


def kernel_fault(machine: Machine, attempt: Attempt) -> str:
    if REHEARSAL:
        raise NotRun("PyTorch runs no kernel on the doubles")
    job = launch(attempt, machine.ranks, program("plain_ddp", "bad-index"), check=False)
    block = expect(r"(?s)hvdrun: rank 1 on \S+ (?:exited|was killed).*", job.stdout, "no block")
    return expect(r"(?:CUDA|HIP) error: .*", block, "the failure block lacks the GPU's error")


def standby(machine: Machine, attempt: Attempt) -> str:
    if REHEARSAL:
        raise NotRun("the doubles open no device file")
    packages, script = attempt.folder / "site-packages", attempt.folder / "train.py"
    packages.mkdir()
    (packages / "opens_gpu.py").write_text("import torch\ntorch.cuda.init()\n")
    script.write_text(STANDBY_SCRIPT)
    variables = {"PYTHONPATH": f"{packages}:{os.environ['PYTHONPATH']}"}
    flags = ["--max-restarts", "1", "--standby"]
    output = launch(attempt, machine.ranks, [script], variables, flags).stdout
    expect("opens_gpu.*initialises the GPU", output, "no standby noticed that it had used the GPU")
    if output.count("a warm start") != machine.ranks:
        raise Failed("not all ranks of the second attempt were standbys")
    expect(f"trained through {BACK_END}", output, "it did not train")
    return "standbys had imported PyTorch, left the GPU alone, and then trained on it"


def parts(machine: Machine) -> list[Part]:
    idle = [
        r"rank 1 on \S+ is idle, at \S+ in wait_for_ever",
        r"rank.* 0.* waits? in all_reduce \(Float \[4160\]\)",
    ]
    different = [
        r"rank 1 on \S+ has called a different collective",
        r"rank 1 on \S+ called broadcast \(Float \[5\]\)",
        "This is a deadlock",
    ]
    runs = {
        "check": ("the device probe, and the route that it predicts", check, 30),
        "hang-idle": ("a DDP rank sleeps", partial(hang, fault="sleep", lines=idle), 70),
        "hang-mismatch": (
            "a DDP rank calls another collective",
            partial(hang, fault="mismatch", lines=different),
            70,
        ),
        "hang-fsdp": (
            "an FSDP2 rank sleeps",
            partial(
                hang, fault="fsdp-sleep", lines=[idle[0], r"rank.* 0.* waits? in \S*all_?gather"]
            ),
            70,
        ),
        "kernel-fault": ("an assertion fails in a kernel of one DDP rank", kernel_fault, 60),
        "hang-none": ("CUDA graphs and long work on one rank are no stall", no_false_alarm, 80),
        "standby": ("a restart with standbys, past an import that opens the GPU", standby, 100),
    }
    return [
        Part(name, about, partial(run, machine), seconds, machine.ranks)
        for name, (about, run, seconds) in runs.items()
    ]
