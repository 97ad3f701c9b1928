"""Fits a linear model. It saves at SIGTERM, and the next run goes on from that step.

hvdrun -np 4 python examples/numpy_preemptible.py checkpoint.npz
"""

import argparse
import os
import signal
import sys
from pathlib import Path

import hvdrun.numpy as hvd
import numpy as np

TRUE_WEIGHTS = np.array([3.0, -1.0])


def load(path: Path) -> tuple[int, np.ndarray]:
    if not path.exists():
        return 0, np.zeros_like(TRUE_WEIGHTS)
    with np.load(path) as checkpoint:
        return int(checkpoint["step"]), checkpoint["weights"]


def save(path: Path, step: int, weights: np.ndarray) -> None:
    # A kill in the middle of a save must leave the last checkpoint whole.
    partial = path.with_name(path.name + ".partial")
    with partial.open("wb") as file:
        np.savez(file, step=step, weights=weights)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)


def gradient(weights: np.ndarray, step: int) -> np.ndarray:
    # The batch depends only on the step and the rank, so a resumed run sees the same data.
    random = np.random.default_rng([step, hvd.rank()])
    inputs = random.normal(size=(64, len(weights)))
    targets = inputs @ TRUE_WEIGHTS + random.normal(size=64)
    return inputs.T @ (inputs @ weights - targets) / len(inputs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("checkpoint", type=Path, help="on storage that outlives the hosts")
    parser.add_argument("--steps", type=int, default=1_000_000)
    parser.add_argument("--save-every", type=int, default=50_000, metavar="STEPS")
    args = parser.parse_args()

    hvd.init()
    step, weights = hvd.broadcast_object(load(args.checkpoint) if hvd.rank() == 0 else None)

    # The handler only takes note, since it may run in the middle of a step.
    signals: list[int] = []
    signal.signal(signal.SIGTERM, lambda number, _: signals.append(number))
    print(f"starting at step {step}")

    while step < args.steps:
        weights = weights - 0.01 * hvd.allreduce(gradient(weights, step), name="gradient")
        step += 1
        # The signal reaches the ranks at different times, so they agree on the step to stop at.
        stop = hvd.allreduce(np.array([len(signals)]), name="stop", op=hvd.Max)[0] > 0
        if hvd.rank() == 0 and (stop or step % args.save_every == 0):
            save(args.checkpoint, step, weights)
            print(f"saved step {step}")
        if stop:
            hvd.barrier()
            sys.exit(128 + signal.SIGTERM)

    if hvd.rank() == 0:
        print(f"weights after {step} steps: {weights.round(9).tolist()}")


if __name__ == "__main__":
    main()
