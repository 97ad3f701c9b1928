"""What the GPU benchmarks share: hvdrun and torch.distributed take turns in one job."""

import argparse
import statistics
import time
from collections.abc import Callable

import hvdrun.torch as hvd
import torch
import torch.distributed as dist

Step = Callable[[], None]


class Comparison:
    """Starts both libraries, and prints a table with a row for each call of `compare`."""

    def __init__(self, description: str, peer: str, turn_seconds: float) -> None:
        parser = argparse.ArgumentParser(description=description.splitlines()[0])
        add = parser.add_argument
        add("--rounds", type=int, default=5, help="turns for each (default: %(default)s)")
        add("--seconds", type=float, default=turn_seconds, help="of a turn (default: %(default)s)")
        add("--rehearse", action="store_true", help="try the script briefly on the CPU, with Gloo")
        args = parser.parse_args()
        self.rehearse = args.rehearse
        self.rounds, self.turn_seconds = (2, 0) if args.rehearse else (args.rounds, args.seconds)

        hvd.init()
        if self.rehearse:
            self.device, name = torch.device("cpu"), "the CPU (a rehearsal)"
        else:
            self.device = torch.device("cuda", hvd.local_rank() % torch.cuda.device_count())
            torch.cuda.set_device(self.device)
            name = torch.cuda.get_device_name()
        dist.init_process_group("gloo" if self.rehearse else "nccl")
        self.say(f"{hvd.size()} ranks on {name}, PyTorch {torch.__version__}")
        self.say(f"| | hvdrun | {peer} | speed-up: median (range) | hvdrun is |")
        self.say("|---|---|---|---|---|")

    def say(self, line: str) -> None:
        if hvd.rank() == 0:
            print(line, flush=True)

    def finish(self) -> None:
        """Waits for every rank's GPU. Two libraries with work in flight at once can deadlock."""
        if not self.rehearse:
            torch.cuda.synchronize()
        hvd.barrier()

    def seconds_per_step(self, step: Step, steps: int) -> float:
        self.finish()
        start = time.perf_counter()
        for _ in range(steps):
            step()
        self.finish()
        return (time.perf_counter() - start) / steps

    def compare(self, title: str, ours: Step, theirs: Step) -> None:
        """Both steps must have run before. Who goes first changes with each round."""
        slower = max(self.seconds_per_step(step, 2) for step in (ours, theirs))
        steps = hvd.broadcast_object(max(2, int(self.turn_seconds / slower)))
        times: dict[Step, list[float]] = {ours: [], theirs: []}
        for number in range(self.rounds):
            for step in (ours, theirs) if number % 2 == 0 else (theirs, ours):
                times[step].append(self.seconds_per_step(step, steps))
        ratios = [peer / own for own, peer in zip(times[ours], times[theirs], strict=True)]
        verdict = "slower" if max(ratios) < 1 else "faster" if min(ratios) > 1 else "level"
        cells = [f"{statistics.median(times[step]) * 1e3:.3f} ms" for step in (ours, theirs)]
        ratio = f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
        self.say(f"| {title} | {cells[0]} | {cells[1]} | {ratio} | {verdict} |")

    def close(self) -> None:
        self.finish()
        dist.destroy_process_group()
