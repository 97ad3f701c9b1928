"""Tests and measures hvdrun on this machine's GPUs, in named parts, the most telling first.

Start it with scripts/test-gpu. It needs PyTorch and NumPy, and uses JAX, TensorFlow and Keras where
it finds them. With DOUBLE_RUNTIME set it rehearses on the doubles instead.
"""

import argparse
import dataclasses
import os
import resource
import signal
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from tests.gpu import hardware_jobs, hardware_parts
from tests.gpu.part_runner import FAILED, PASSED, Attempt, Failed, run_parts, select

ROOT = Path(__file__).resolve().parents[2]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="test-gpu", description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", help="a name, or a pattern such as 'jax-*'")
    add("--list", action="store_true", help="show the parts and run nothing")
    add("--log", type=Path, default="test-gpu.log", help="for all output (default: %(default)s)")
    add("--budget", type=float, default=465, metavar="SECONDS", help="default: %(default)s")
    add("--slow", type=float, default=1, metavar="FACTOR", help="multiplies limits and budget")
    args = parser.parse_args()
    try:
        args.parts = select(hardware_parts.parts(hardware_jobs.Machine()), args.parts)
    except ValueError as error:
        parser.error(str(error))
    return args


def run(args: argparse.Namespace, folder: Path) -> int | str:
    started = time.monotonic()
    survey = Attempt(folder / "survey", 90 * args.slow)
    try:
        machine = hardware_jobs.survey(survey)
    except Failed as reason:
        return f"{survey.log.read_text(errors='replace')}test-gpu: cannot start: {reason}"
    print(machine, flush=True)

    chosen = select(hardware_parts.parts(machine), [part.name for part in args.parts])
    parts = [dataclasses.replace(part, seconds=part.seconds * args.slow) for part in chosen]
    budget = args.budget * args.slow - (time.monotonic() - started)
    # The other cores are for the launchers, the compilers and the libraries' threads. Each rank
    # also takes a gigabyte or two of a GPU.
    cores = min(len(os.sched_getaffinity(0)) * 3 // 4, 12 + 2 * machine.gpus)
    with args.log.open("w") as log:
        results = run_parts(parts, folder, log, budget=budget, cores=cores)

    counts = Counter(result.verdict for result in results)
    totals = ", ".join(f"{count} {verdict}" for verdict, count in counts.items())
    print(f"\n{machine}", *results, sep="\n")
    print(f"{totals}, in {time.monotonic() - started:.0f} s. All output is in {args.log}")
    return int(counts[FAILED] > 0 or counts[PASSED] == 0)


def main() -> int | str:
    args = parse_arguments()
    if args.list:
        for part in args.parts:
            print(f"{part.name:<18} {part.seconds:4.0f} s  {part.about}")
        return 0
    args.log = args.log.resolve()
    os.chdir(ROOT)
    # The machine's own setting would hide whether hvdrun makes room for JAX ranks that share a GPU.
    os.environ.pop("XLA_PYTHON_CLIENT_PREALLOCATE", None)
    # An exception lets the parts end their processes.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    # A core file of a process that has used a GPU takes gigabytes.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with tempfile.TemporaryDirectory() as folder:
        return run(args, Path(folder))


if __name__ == "__main__":
    sys.exit(main())
