"""What the drift check adds to a PyTorch training step.

hvdrun -np 2 python -m benchmarks.torch_drift_check
"""

import statistics
import time

import hvdrun.torch as hvd
import torch

from benchmarks.training import MODELS
from benchmarks.workers.step import build

PERIOD = 128  # The steps from one comparison to the next, after the first few.
ROUNDS = 25


def measure(name: str) -> str:
    """Steps and comparisons take turns. The check does no work on the steps in between."""
    torch.manual_seed(0)
    model, shape = build(name)
    optimizer = hvd.DistributedOptimizer(
        torch.optim.SGD(model.parameters(), 0.01), drift_check=False
    )
    replica = optimizer._replica  # type: ignore[attr-defined]
    torch.manual_seed(1 + hvd.rank())
    batch, steps, comparisons = torch.randn(shape), [], []
    for _ in range(ROUNDS):
        hvd.barrier()
        start = time.perf_counter()
        optimizer.zero_grad()
        (model(batch) - 1).square().mean().backward()
        optimizer.step()
        middle = time.perf_counter()
        replica.drift_check.after_step(PERIOD, replica.parameters)
        steps.append(middle - start)
        comparisons.append(time.perf_counter() - middle)
    step, comparison = statistics.median(steps), statistics.median(comparisons)
    return f"{step * 1e3:.1f} ms | {comparison * 1e3:.1f} ms | {comparison / PERIOD / step:.2%}"


def main() -> None:
    hvd.init()
    torch.set_flush_denormal(True)
    rows = [f"{title} | {measure(name)}" for name, title in MODELS.items()]
    if hvd.rank() == 0:
        heading = ["Model | Step | A comparison | Added to a step", " | ".join(["---"] * 4)]
        print("\n".join(f"| {row} |" for row in heading + rows))


if __name__ == "__main__":
    main()
