"""The last rank is killed in a training step, while the others' kernels wait for its gradient.

    lost_peer checkpoints FOLDER    the others must raise, and keep the last good step's checkpoint
    lost_peer elastic               the others must end at the weights of an undisturbed run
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


class Training:
    """Each rank's target is shifted, and the shifts average to zero at any number of ranks. So the
    weights do not depend on that number, but show any gradient that was not fully reduced."""

    def __init__(self) -> None:
        self.weights = torch.nn.Parameter(gpu.to_gpu(torch.zeros(VALUES)))
        self.model = torch.nn.ParameterList([self.weights])
        self.optimizer = hvd.DistributedOptimizer(
            torch.optim.SGD([self.weights], lr=RATE), self.model.named_parameters()
        )
        self.is_victim = hvd.rank() == hvd.size() - 1
        # Copies to the GPU wait for it, so none is left for the steps.
        self.targets = [gpu.to_gpu(target(step)) for step in range(STEPS)]
        self.spare = [gpu.to_gpu(torch.zeros(1)) for _ in range(2)]

    def step(self, number: int) -> None:
        shift = hvd.rank() - (hvd.size() - 1) / 2
        self.optimizer.zero_grad()
        loss = (self.weights - self.targets[number] - shift).square().sum() / 2
        if self.is_victim and number == FATAL_STEP:
            self.weights.register_hook(self.stall_and_die)
        loss.backward()
        self.optimizer.step()

    def stall_and_die(self, _gradient: torch.Tensor) -> None:
        """The host goes on to submit the gradient, but its stream does not get that far."""
        threading.Timer(2, os.kill, [os.getpid(), signal.SIGKILL]).start()
        for _ in range(50):
            gpu.copy_late(*self.spare)


def checkpoints(folder: str) -> None:
    # The launcher asks the others to stop when a rank dies.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    training = Training()
    file = Path(folder, f"checkpoint{hvd.rank()}.pt")
    try:
        for number in range(STEPS):
            training.step(number)
            torch.save((number + 1, training.weights.detach().cpu()), file)
    except hvd.HorovodInternalError as error:
        print("raised:", error)
    else:
        sys.exit("no step raised an error")
    # The copy would wait for ever if the stream still waited for the lost rank.
    assert (gpu.to_gpu(torch.ones(3)) * 2).cpu().tolist() == [2, 2, 2]
    steps, weights = torch.load(file)
    assert steps == FATAL_STEP, f"the checkpoint is of {steps} steps, but {FATAL_STEP} succeeded"
    check_weights(weights, steps)
    print("the checkpoint is sound")


def elastic() -> None:
    training, first_size = Training(), hvd.size()

    @hvd.elastic.run
    def train(state: hvd.elastic.TorchState) -> None:
        while state.step < STEPS:
            training.step(state.step)
            state.step += 1
            state.commit()

    train(hvd.elastic.TorchState(training.model, training.optimizer, step=0))
    assert hvd.size() == first_size - 1
    check_weights(training.weights, STEPS)
    print("the weights are those of an undisturbed run")


if __name__ == "__main__":
    hvd.init()
    {"checkpoints": checkpoints, "elastic": elastic}[sys.argv[1]](*sys.argv[2:])
