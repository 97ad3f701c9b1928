"""Runs named parts in order, several at a time, each within its time limit and all within a budget.

It prints each result as it comes, and ends every process that a part has started.
"""

import contextlib
import fnmatch
import os
import signal
import subprocess
import sys
import time
import traceback
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

PASSED, FAILED, NOT_RUN = "passed", "FAILED", "NOT RUN"
# A launcher passes its environment on, so this variable marks all processes of a command.
MARK = "GPU_TEST_COMMAND"


class Failed(Exception):
    pass


class NotRun(Exception):
    pass


def marked_processes(mark: str) -> list[int]:
    found = []
    for path in Path("/proc").glob("[0-9]*/environ"):
        with contextlib.suppress(OSError):
            if f"{MARK}={mark}".encode() in path.read_bytes():
                found.append(int(path.parent.name))
    return found


def wait_until_gone(mark: str, seconds: float) -> list[int]:
    """Returns the processes that are still there."""
    end = time.monotonic() + seconds
    while (left := marked_processes(mark)) and time.monotonic() < end:
        time.sleep(0.05)
    return left


def send(pids: Iterable[int], number: int) -> None:
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)


def end_processes(mark: str) -> None:
    """Python processes get SIGABRT first, on which they print where each thread stands."""
    python = os.path.realpath(sys.executable)
    pids = marked_processes(mark)
    send([pid for pid in pids if os.path.realpath(f"/proc/{pid}/exe") == python], signal.SIGABRT)
    wait_until_gone(mark, 1)
    for _ in range(4):
        send(marked_processes(mark), signal.SIGKILL)
        wait_until_gone(mark, 0.5)


class Attempt:
    """One run of a part. Its commands share a deadline, a folder and a log."""

    def __init__(self, folder: Path, seconds: float) -> None:
        folder.mkdir()
        self.folder, self.seconds = folder, seconds
        self.started = time.monotonic()
        self.log = folder / "log"
        self.log.touch()
        self.cancelled = False
        #: What to print under the result, such as a table.
        self.details = ""

    def run(
        self, command: Sequence[object], variables: Mapping[str, str] = {}, *, check: bool = True
    ) -> subprocess.CompletedProcess[str]:
        """Returns the status and the output of both streams. Raises Failed."""
        words, mark = list(map(str, command)), uuid.uuid4().hex
        env = {**os.environ, **variables, MARK: mark, "PYTHONFAULTHANDLER": "1"}
        start = self.log.stat().st_size
        with self.log.open("ab") as log:
            process = subprocess.Popen(
                words, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        try:
            while process.poll() is None:
                if self.cancelled or time.monotonic() > self.started + self.seconds:
                    raise Failed(f"stopped at its limit of {self.seconds:.0f} s")
                time.sleep(0.05)
            if left := wait_until_gone(mark, 5):
                raise Failed(f"it left {len(left)} process(es) behind")
        finally:
            end_processes(mark)
            process.kill()
            process.poll()
        if check and process.returncode != 0:
            raise Failed(f"exit status {process.returncode}")
        output = self.log.read_bytes()[start:].decode(errors="replace")
        return subprocess.CompletedProcess(words, process.returncode, output)


@dataclass(frozen=True)
class Part:
    name: str
    about: str
    #: It returns a short account of what it showed, or raises Failed or NotRun.
    run: Callable[[Attempt], str]
    seconds: float
    #: How many cores it keeps busy.
    cores: int = 1
    #: It measures time or memory, so nothing runs beside it.
    alone: bool = False
    #: It reserves most of a GPU's memory, so no other such part runs beside it.
    fills_gpu: bool = False


@dataclass(frozen=True)
class Result:
    name: str
    verdict: str
    account: str
    seconds: float = 0

    def __str__(self) -> str:
        return f"{self.verdict:<7}  {self.name:<18} {self.seconds:4.0f} s  {self.account}"


def select(parts: Sequence[Part], patterns: Sequence[str]) -> list[Part]:
    """The parts that match a name or a pattern, in their own order. No pattern selects all."""
    names = [part.name for part in parts]
    for pattern in patterns:
        if not fnmatch.filter(names, pattern):
            raise ValueError(f"no part is called {pattern!r}; there are: {', '.join(names)}")
    return [part for part in parts if any(fnmatch.fnmatch(part.name, p) for p in patterns or "*")]


def next_part(waiting: Sequence[Part], running: Sequence[Part], cores: int) -> Part | None:
    """The first that may start now. None passes a part that runs alone."""
    if not running:
        return waiting[0] if waiting else None
    for part in waiting:
        if part.alone or running[0].alone:
            return None
        fits = sum(other.cores for other in running) + part.cores <= cores
        if fits and not (part.fills_gpu and any(other.fills_gpu for other in running)):
            return part
    return None


def outcome(part: Part, attempt: Attempt) -> Result:
    try:
        verdict, account = PASSED, part.run(attempt)
    except NotRun as reason:
        verdict, account = NOT_RUN, str(reason)
    except Failed as reason:
        verdict, account = FAILED, str(reason)
    except Exception as error:
        verdict, account, attempt.details = FAILED, repr(error), traceback.format_exc()
    return Result(part.name, verdict, account, time.monotonic() - attempt.started)


def report(result: Result, attempt: Attempt, log: TextIO) -> None:
    output = attempt.log.read_text(errors="replace")
    print(f"==== {result}\n{output}{attempt.details}", file=log, flush=True)
    lines = attempt.details.splitlines()
    if result.verdict == FAILED:
        lines = [line[:300] for line in output.splitlines()[-25:] + lines[:40]]
    print(result, *(f"    {line}" for line in lines), sep="\n", flush=True)


def run_parts(
    parts: Sequence[Part], folder: Path, log: TextIO, *, budget: float, cores: int
) -> list[Result]:
    """Returns the results in the order of the parts. All of their output goes to `log`."""
    end = time.monotonic() + budget
    waiting, results = list(parts), {}
    running: dict[Future[Result], tuple[Part, Attempt]] = {}
    with ThreadPoolExecutor(max(len(parts), 1)) as threads:
        try:
            while waiting or running:
                part = next_part(waiting, [part for part, _ in running.values()], cores)
                if part is None:
                    for future in wait(running, return_when=FIRST_COMPLETED).done:
                        result = results[future.result().name] = future.result()
                        report(result, running.pop(future)[1], log)
                    continue
                waiting.remove(part)
                left = end - time.monotonic()
                # With much less than its limit, a sound part would be stopped and look broken.
                if left < part.seconds / 2:
                    reason = (
                        f"only {max(left, 0):.0f} s of the budget were left; ask for it by name"
                    )
                    results[part.name] = Result(part.name, NOT_RUN, reason)
                    print(results[part.name], flush=True)
                    continue
                attempt = Attempt(folder / part.name, min(part.seconds, left))
                running[threads.submit(outcome, part, attempt)] = part, attempt
        finally:
            for _, attempt in running.values():
                attempt.cancelled = True
    return [results[part.name] for part in parts]
