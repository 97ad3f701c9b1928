"""Trains a tiny model for ever, and says when the first step after each change is done.

The argument is hvdrun, horovod, torchft or torch. The last keeps a checkpoint, for torchrun to
restart from.
"""

import importlib
import os
import socket
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch


def report_step(rank: int, size: int) -> None:
    line = f"STEPPED {socket.gethostname()} {os.getpid()} {rank} {size} {time.monotonic()}"
    os.write(1, f"{line}\n".encode())


def train(model: Any, optimizer: Any, rank: int, size: int, commit: Callable[[], None]) -> None:
    inputs, is_first = torch.randn(8, 64), True
    while True:
        optimizer.zero_grad()
        model(inputs).square().mean().backward()
        optimizer.step()
        if is_first:
            report_step(rank, size)
        is_first = False
        commit()
        time.sleep(0.005)


def with_horovods_api(library: str, model: Any, optimizer: Any) -> None:
    hvd = importlib.import_module(f"{library}.torch")
    hvd.init()
    optimizer = hvd.DistributedOptimizer(optimizer, model.named_parameters())
    run = hvd.elastic.run(lambda s: train(model, optimizer, hvd.rank(), hvd.size(), s.commit))
    run(hvd.elastic.TorchState(model, optimizer))


def with_torchrun(model: Any, optimizer: Any) -> None:
    torch.distributed.init_process_group("gloo")
    rank, path = torch.distributed.get_rank(), Path("checkpoint")
    if path.exists():
        for part, saved in zip((model, optimizer), torch.load(path), strict=True):
            part.load_state_dict(saved)

    def commit() -> None:
        if rank == 0:
            torch.save([model.state_dict(), optimizer.state_dict()], "checkpoint.new")
            Path("checkpoint.new").replace(path)

    wrapped = torch.nn.parallel.DistributedDataParallel(model)
    train(wrapped, optimizer, rank, torch.distributed.get_world_size(), commit)


def with_torchft(model: Any, optimizer: Any) -> None:
    """As a replica group of one rank. A step has finished if the group has committed it."""
    torchft, host = importlib.import_module("torchft"), socket.gethostname()
    store = torch.distributed.TCPStore(host, 0, is_master=True, wait_for_workers=False)

    def load(state: dict[str, Any]) -> None:
        model.load_state_dict(state["model"])
        optimizer.load_state_dict(state["optimizer"])

    manager = torchft.Manager(
        torchft.ProcessGroupGloo(),
        load_state_dict=load,
        state_dict=lambda: {"model": model.state_dict(), "optimizer": optimizer.state_dict()},
        min_replica_size=2,
        rank=0,
        world_size=1,
        store_addr=host,
        store_port=store.port,
        replica_id=host,
    )
    guarded = torchft.Optimizer(manager, optimizer)
    inputs, place = torch.randn(8, 64), None
    while True:
        committed = manager.current_step()
        guarded.zero_grad()
        model(inputs).square().mean().backward()
        # The DDP wrapper of torchft 0.2.0 fails an assertion when a peer dies in an allreduce.
        for work in [manager.allreduce(each.grad) for each in model.parameters()]:
            work.wait()
        guarded.step()
        now = (manager.participating_rank(), manager.num_participants())
        if manager.current_step() > committed and now != place and now[0] is not None:
            report_step(*now)
            place = now
        time.sleep(0.005)


def main(library: str) -> None:
    model = torch.nn.Linear(64, 64)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    if library == "torch":
        with_torchrun(model, optimizer)
    elif library == "torchft":
        with_torchft(model, optimizer)
    else:
        with_horovods_api(library, model, optimizer)


if __name__ == "__main__":
    main(sys.argv[1])
