"""A rank that trains on the doubles: `python -m tests.gpu.torch_failure_worker SCENARIO`.

In each scenario the last rank is killed while its stream lags, so the others have operations in
their streams that can only be aborted.
"""

import os
import signal
import sys
import threading
from pathlib import Path

import hvdrun.torch as hvd
import torch

from tests.gpu import double, posing
from tests.support.cluster_host import wait_until

STEPS, FATAL_STEP = 6, 3


def die_after_launching(call):
    """The process ends once all ranks have handed their next `call` to NCCL, and have had the time
    to go on. Its own stream never reaches that call."""
    before = double.count(call)

    def die():
        wait_until(lambda: double.count(call) > before, "the launch")
        threading.Event().wait(0.5)
        os.kill(os.getpid(), signal.SIGKILL)

    threading.Thread(target=die, daemon=True).start()
    posing.current_stream().hold()


class Model(torch.nn.Module):
    """All ranks compute the same gradients, in numbers so round that their average is exact."""

    def __init__(self):
        super().__init__()
        self.first, self.second = (
            torch.nn.Parameter(posing.to_gpu(torch.zeros(4))) for _ in range(2)
        )

    def forward(self, step):
        return (self.first - step).square().sum() + (self.second - self.first).square().sum()

    def weights(self):
        return torch.cat([parameter.detach().cpu() for parameter in self.parameters()])


def sgd(model):
    return torch.optim.SGD(model.parameters(), lr=0.125, momentum=0.5)


def take_step(model, optimizer, step, is_fatal=False):
    optimizer.zero_grad()
    loss = model(step)
    if is_fatal:
        # The first parameter gets its gradient last, and the bucket leaves then.
        model.first.register_hook(lambda _: die_after_launching("ncclAllReduce"))
    loss.backward()
    optimizer.step()


def undisturbed(steps):
    model = Model()
    optimizer = sgd(model)
    for step in range(steps):
        take_step(model, optimizer, step)
    return model.weights()


def report(weights, steps):
    wanted = undisturbed(steps)
    print(f"after {steps} steps:", "right" if weights.equal(wanted) else f"{weights} != {wanted}")


def elastic():
    model = Model()
    optimizer = hvd.DistributedOptimizer(sgd(model), model.named_parameters())

    @hvd.elastic.run
    def train(state):
        while state.step < STEPS:
            take_step(model, optimizer, state.step, (state.step, hvd.rank()) == (FATAL_STEP, 1))
            state.step += 1
            state.commit()

    train(hvd.elastic.TorchState(model, optimizer, step=0))
    assert hvd.size() == 1
    report(model.weights(), STEPS)


def checkpoints():
    model, file = Model(), Path("checkpoint")
    optimizer = hvd.DistributedOptimizer(sgd(model), model.named_parameters())
    try:
        for step in range(STEPS):
            take_step(model, optimizer, step, (step, hvd.rank()) == (FATAL_STEP, 1))
            if hvd.rank() == 0:
                torch.save((model.weights(), step + 1), file)
    except hvd.HorovodInternalError:
        report(*torch.load(file))


def restore():
    """The error comes from a call on the CPU, while a broadcast in place is still in the stream."""
    weights, lagging = posing.to_gpu(torch.zeros(4)), posing.Stream()
    hvd.broadcast_(weights, 1)
    if hvd.rank() == 1:
        die_after_launching("ncclBroadcast")
        hvd.broadcast_(weights, 1)
        threading.Event().wait()
    with posing.use_stream(lagging):
        lagging.sleep(2000)
        handle = hvd.broadcast_async_(weights, 1)
    try:
        hvd.barrier()
    except hvd.HorovodInternalError:
        weights.fill_(7)
        double.runtime.cudaDeviceSynchronize()
        print("restored:", weights.cpu().tolist())
    del handle


if __name__ == "__main__":
    hvd.init()
    {"elastic": elastic, "checkpoints": checkpoints, "restore": restore}[sys.argv[1]]()
