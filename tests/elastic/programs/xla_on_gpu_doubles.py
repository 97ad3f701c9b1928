"""Worker 1 dies after both workers have launched an allreduce, which its stream has not reached.
The argument is the mode in which the framework runs a step."""

import os
import sys
import threading
import time

import numpy as np

from tests.frameworks.suites.modes import fw, hvd
from tests.gpu import double, posing_xla
from tests.support.cluster_host import wait_until

STEPS, FATAL_STEP = 4, 2
attempts, seen = [], []


def die_once_launched():
    launched = double.count("ncclKernel")
    posing_xla.hold_stream_after(0)

    def die():
        wait_until(lambda: double.count("ncclKernel") > launched, "the launch")
        time.sleep(0.5)  # The other worker can then go on, if it does not wait for its GPU.
        os._exit(9)

    threading.Thread(target=die).start()


def step(weights):
    return weights + hvd.allreduce(weights * 0 + 1)


@hvd.elastic.run
def train(state):
    while state.step < STEPS:
        if state.step == FATAL_STEP and os.environ["HVDRUN_WORKER_ID"] == "1":
            die_once_launched()
        attempts.append(state.step)
        state.weights = fw.run(sys.argv[1], step, state.weights)
        seen.append(float(state.weights[0]))
        state.step += 1
        state.commit()


state = hvd.elastic.ObjectState(weights=np.zeros(9, np.float32), step=0)
train(state)
if os.environ["HVDRUN_WORKER_ID"] == "0":
    print("attempts", attempts, "values", seen, "weights", set(state.weights.tolist()))
