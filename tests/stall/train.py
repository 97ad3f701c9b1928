"""A script for torchrun with one planted fault, or one long pause that is no fault.

    train.py ddp|fsdp NAME [SECONDS]

The last rank has the faults, and rank 0 the pauses. A comment that starts with "line:" marks the
line that a report must name. The file "planted" appears when the fault or the pause begins.
"""

import ctypes
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import torch
import torch.distributed as dist

KIND, NAME = sys.argv[1:3]
SECONDS = float(sys.argv[3]) if len(sys.argv) > 3 else 0
RANK, SIZE = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
FAULT = NAME if RANK == SIZE - 1 else None
PAUSE = NAME if RANK == 0 else None
PLANTED_STEP = 3


def plant():
    Path("planted").touch()


def wait_for_file(name):
    while not Path(name).exists():
        time.sleep(0.1)


def wait_for_ever():
    time.sleep(9999)  # line: never_arrives


def all_see(name):
    seen = torch.tensor(int(Path(name).exists()))
    dist.all_reduce(seen, dist.ReduceOp.MIN)
    return bool(seen)


def pause():
    """Yields for as long as the pause lasts."""
    plant()
    end = time.monotonic() + SECONDS
    while time.monotonic() < end:
        yield


class Samples(torch.utils.data.Dataset):
    def __len__(self):
        return 10**6

    def __getitem__(self, index):
        if index == 2 * PLANTED_STEP and (FAULT == "stuck_loader" or NAME == "all_loaders"):
            plant()
            os.read(os.pipe()[0], 1)  # line: stuck_worker
        return torch.ones(4)


def build_model():
    model = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.Linear(4, 4))
    if KIND == "ddp":
        return torch.nn.parallel.DistributedDataParallel(model)
    from torch.distributed.fsdp import fully_shard

    mesh = dist.init_device_mesh("cpu", (SIZE,))
    for module in (*model, model):
        fully_shard(module, mesh=mesh)
    return model


def before_forward():
    if FAULT == "held_gil":
        plant()
        ctypes.PyDLL(None).sleep(999)  # line: held_gil
    if FAULT == "sigstop":
        plant()
        os.kill(os.getpid(), signal.SIGSTOP)  # line: sigstop
    if FAULT == "sleeps":
        plant()
        wait_for_file("go_on")
    if FAULT == "naps":
        plant()
        time.sleep(SECONDS)
    if FAULT == "spins":
        plant()
        while True:
            torch.ones(8, 8).sum()
    if FAULT == "early_exit":
        plant()
        sys.exit(0)
    if FAULT == "hangs_at_exit":
        plant()
        threading.Thread(target=wait_for_ever, name="uploader").start()
    if FAULT in ("cut_link", "short_broadcast"):
        plant()


def report_metrics(planted):
    loss, best = torch.ones(3), torch.ones(9 if FAULT == "short_broadcast" else 5)
    if planted and FAULT == "skipped":
        plant()
    elif planted and FAULT == "wrong_order":
        plant()
        dist.broadcast(best, 0)  # line: wrong_order
        dist.all_reduce(loss)
    elif planted and FAULT == "wrong_shape":
        plant()
        dist.all_reduce(torch.ones(3000))  # line: wrong_shape
        dist.broadcast(best, 0)
    else:
        dist.all_reduce(loss)  # line: metrics
        dist.broadcast(best, 0)


def work_alone():
    if PAUSE == "checkpoint":
        with open("checkpoint", "wb", buffering=0) as file:
            for _ in pause():
                file.seek(0)
                torch.save(torch.ones(1 << 16), file)
                time.sleep(0.2)
    if PAUSE == "evaluation":
        copy = torch.nn.Linear(64, 64)
        for _ in pause():
            copy(torch.ones(64, 64)).sum().item()
    if PAUSE == "compile":
        for number, _ in enumerate(pause()):
            torch.compiler.reset()
            torch.compile(lambda x, n=number: (x + n).sin().sum())(torch.ones(8))
    if PAUSE == "child":
        plant()
        busy = f"import time\nend = time.time() + {SECONDS}\nwhile time.time() < end: pass"
        subprocess.run([sys.executable, "-c", busy], check=True)
    if NAME == "transfers":
        going_on = torch.ones(1)
        if RANK == 0:
            for _ in pause():
                dist.send(going_on, 1)
                time.sleep(0.05)
            dist.send(torch.zeros(1), 1)
        while RANK == 1 and going_on.item():
            dist.recv(going_on, 0)
    dist.barrier()


def main():
    if FAULT == "never_arrives":
        plant()
        wait_for_ever()
    dist.init_process_group("gloo")  # line: init
    model = build_model()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.001)
    workers = int(NAME in ("stuck_loader", "all_loaders"))
    loader = torch.utils.data.DataLoader(Samples(), batch_size=2, num_workers=workers)
    for step, batch in enumerate(loader):  # line: stuck_loader
        if step == PLANTED_STEP:
            before_forward()
        if FAULT == "slow" and step >= PLANTED_STEP:
            if step == PLANTED_STEP:
                plant()
            time.sleep(0.5)  # line: slow
        model(batch).sum().backward()  # line: step
        optimizer.step()
        optimizer.zero_grad()
        report_metrics(step == PLANTED_STEP)
        if step == PLANTED_STEP and SECONDS:
            work_alone()
        if step == PLANTED_STEP + 3 and (SECONDS or NAME == "hangs_at_exit"):
            break
        if NAME == "sleeps" and step > PLANTED_STEP and all_see("finish"):
            break
    dist.destroy_process_group()
    print("done")


main()
