"""The last rank is lost in a training step, while the others' kernels wait for its gradient.

lost_peer checkpoints FOLDER    it is killed; the others must raise, and keep a sound checkpoint
lost_peer stuck FOLDER          the same on all ranks, but it lives on with a stream that is stuck
lost_peer elastic               it is killed; the others must end at an undisturbed run's weights
lost_peer inspect FOLDER        checks rank 0's checkpoint, after a job whose ranks could not
"""

import os
import signal
import sys
import threading
from pathlib import Path

import hvdrun.torch as hvd
import torch

from tests.gpu.programs.device import gpu

STEPS, FATAL_STEP, RATE = 6, 3, 0.25
VALUES = 1 << 18


def target(step: int) -> torch.Tensor:
    return torch.randn(VALUES, generator=torch.Generator().manual_seed(step))


def check_weights(weights: torch.Tensor, steps: int) -> None:
    expected = torch.zeros(VALUES)
    for step in range(steps):
        expected -= RATE * (expected - target(step))
    torch.testing.assert_close(weights.detach().cpu(), expected)


class Task:
    """Each rank's target is shifted, and the shifts average to zero at any number of ranks. So the
    weights do not depend on that number, but show any gradient that was not fully reduced."""

    def __init__(self, kills_victim: bool = True) -> None:
        self.kills_victim = kills_victim
        self.is_victim = hvd.rank() == hvd.size() - 1
        # Copies to the GPU wait for it, so none is left for the steps.
        self.targets = [gpu.to_gpu(target(step)) for step in range(STEPS)]
        self.spare = [gpu.to_gpu(torch.zeros(1)) for _ in range(2)]

    def error(self, weights: torch.Tensor, step: int) -> torch.Tensor:
        """It is also the gradient of half its own square."""
        return weights - self.targets[step] - (hvd.rank() - (hvd.size() - 1) / 2)

    def before_reducing(self, step: int) -> None:
        """The victim's host goes on to submit the gradient, but its stream never gets there."""
        if self.is_victim and step == FATAL_STEP:
            if self.kills_victim:
                threading.Timer(2, os.kill, [os.getpid(), signal.SIGKILL]).start()
            for _ in range(100):
                gpu.copy_late(*self.spare)


def checkpoints(folder: str, kills_victim: bool = True) -> None:
    # The launcher asks the others to stop when a rank dies.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    task, weights = Task(kills_victim), gpu.to_gpu(torch.zeros(VALUES))
    file = Path(folder, f"checkpoint{hvd.rank()}.pt")
    try:
        for step in range(STEPS):
            gradient = task.error(weights, step)
            task.before_reducing(step)
            weights -= RATE * hvd.allreduce(gradient)
            torch.save((step + 1, weights.cpu()), file)
    except hvd.HorovodInternalError as error:
        print("raised:", error)
    else:
        sys.exit("no step raised an error")
    # The copy would wait for ever if the stream still waited for the lost rank.
    assert (gpu.to_gpu(torch.ones(3)) * 2).cpu().tolist() == [2, 2, 2]
    inspect(folder)


def stuck(folder: str) -> None:
    checkpoints(folder, kills_victim=False)


def inspect(folder: str) -> None:
    steps, weights = torch.load(Path(folder, f"checkpoint{hvd.rank()}.pt"))
    assert steps == FATAL_STEP, f"the checkpoint is of {steps} steps, but {FATAL_STEP} succeeded"
    check_weights(weights, steps)
    print("the checkpoint is sound")


def elastic() -> None:
    task, first_size = Task(), hvd.size()
    weights = torch.nn.Parameter(gpu.to_gpu(torch.zeros(VALUES)))
    model = torch.nn.ParameterList([weights])
    plain = torch.optim.SGD([weights], lr=RATE)
    optimizer = hvd.DistributedOptimizer(plain, model.named_parameters())
    state = hvd.elastic.TorchState(model, optimizer, step=0)
    weights.register_hook(lambda _gradient: task.before_reducing(state.step))

    @hvd.elastic.run
    def train(state: hvd.elastic.TorchState) -> None:
        while state.step < STEPS:
            optimizer.zero_grad()
            (task.error(weights, state.step).square().sum() / 2).backward()
            optimizer.step()
            state.step += 1
            state.commit()

    train(state)
    assert hvd.size() == first_size - 1
    check_weights(weights, STEPS)
    print("the weights are those of an undisturbed run")


if __name__ == "__main__":
    hvd.init()
    scenarios = {each.__name__: each for each in (checkpoints, stuck, elastic, inspect)}
    scenarios[sys.argv[1]](*sys.argv[2:])
