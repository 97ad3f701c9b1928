"""What the drift check adds to a PyTorch training step.

hvdrun -np 2 python -m benchmarks.torch_drift_check
"""

import statistics
import time

import hvdrun.torch as hvd
import torch

from benchmarks.table import Median, Table
from benchmarks.training import MODELS
from benchmarks.workers.step import build

PERIOD = 128  # The steps from one comparison to the next, after the first few.
ROUNDS = 5
TURNS = 7  # in each round


def measure(name: str) -> dict[str, Median]:
    """Steps and comparisons take turns. The check takes no fingerprint in the steps between."""
    torch.manual_seed(0)
    model, shape = build(name)
    optimizer = hvd.DistributedOptimizer(
        torch.optim.SGD(model.parameters(), 0.01), drift_check=False
    )
    replica = optimizer._replica  # type: ignore[attr-defined]
    torch.manual_seed(1 + hvd.rank())
    batch = torch.randn(shape)

    def turn() -> tuple[float, float]:
        hvd.barrier()
        start = time.perf_counter()
        optimizer.zero_grad()
        (model(batch) - 1).square().mean().backward()
        optimizer.step()
        middle = time.perf_counter()
        replica.drift_check.after_step(PERIOD, replica.parameters)
        return middle - start, time.perf_counter() - middle

    rounds = [[turn() for _ in range(TURNS)] for _ in range(ROUNDS)]
    steps = [statistics.median(step for step, _ in turns) for turns in rounds]
    comparisons = [statistics.median(comparison for _, comparison in turns) for turns in rounds]
    shares = [100 * each / PERIOD / step for step, each in zip(steps, comparisons, strict=True)]
    return {
        "Step": Median.of(steps),
        "A comparison": Median.of(comparisons),
        "Added to a step": Median.of(shares),
    }


def main() -> None:
    hvd.init()
    torch.set_flush_denormal(True)
    table = Table("The drift check in PyTorch", compares=False, units={"Added to a step": "%"})
    for name, title in MODELS.items():
        for column, figure in measure(name).items():
            table.add(column, title, figure)
    if hvd.rank() == 0:
        print(table.markdown())


if __name__ == "__main__":
    main()
