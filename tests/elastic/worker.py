"""Runs the recurrence until the file `stop` exists. With --horovod it uses a real Horovod.

A file named `<fault>.<host>` makes one worker of that host meet the fault, once.
"""

import contextlib
import os
import signal
import sys
import time
from pathlib import Path

import numpy as np

from tests.elastic import recurrence

HOST = os.environ["HOROVOD_HOSTNAME"]


def is_due(fault):
    with contextlib.suppress(FileNotFoundError):
        os.unlink(f"{fault}.{HOST}")
        return True
    return False


def die_if_due(fault):
    if is_due(fault):
        os.kill(os.getpid(), signal.SIGKILL)


if "--horovod" in sys.argv:
    import horovod.torch as hvd
    import torch

    State = hvd.elastic.TorchState

    def add_up(array):
        return hvd.allreduce(torch.from_numpy(array), name="gradient", op=hvd.Sum).numpy()
else:
    import hvdrun.numpy as hvd

    class State(hvd.elastic.NumpyState):
        def sync(self):
            die_if_due("die-in-sync")
            super().sync()

        def restore(self):
            die_if_due("die-in-restore")
            super().restore()

    def add_up(array):
        return hvd.allreduce(array, op=hvd.Sum)


@hvd.elastic.run
def train(state):
    place = f"rank={hvd.rank()} size={hvd.size()} local={hvd.local_rank()}"
    print(f"training host={HOST} pid={os.getpid()} {place} step={state.step}")
    while True:
        if is_due("exit"):
            sys.exit(0)
        if is_due("hang"):
            time.sleep(1000)
        if os.path.exists("mismatch"):
            add_up(np.zeros(hvd.rank() + 1))
        own = recurrence.gradient(state.weights, state.step, hvd.rank(), hvd.size())
        total = add_up(np.append(own, os.path.exists("stop")))
        if total[-1]:
            die_if_due("die-at-end")
            if is_due("hang-at-end"):
                time.sleep(1000)
            return
        state.weights = recurrence.update(state.weights, total[:-1])
        state.step += 1
        if state.step % 3 == 0:
            state.commit()
            if hvd.rank() == 0:
                Path("committed").touch()
        time.sleep(0.01)


die_if_due("die-at-start")
if is_due("start-slowly"):
    print("starting slowly")
    while not is_due("go-on"):
        time.sleep(0.01)
hvd.init()
state = State(weights=recurrence.initial(), step=0)
train(state)
print(f"result step={state.step} digest={recurrence.digest(state.weights)}")
