"""A DDP script that knows nothing of hvdrun. Its argument names the fault to plant, if any.

It uses NCCL, or Gloo and the CPU where there is no GPU.
"""

import os
import sys
import time

import torch
import torch.distributed as dist
from torch.distributed.fsdp import fully_shard
from torch.nn.parallel import DistributedDataParallel

ON_GPU = torch.cuda.is_available()
RANK = int(os.environ["RANK"])


def wait_for_ever():
    time.sleep(3600)


def report_metrics(loss, fault):
    if fault == "mismatch" and RANK == 1:
        dist.broadcast(loss.new_zeros(5), 1 - RANK)
    else:
        dist.all_reduce(loss)
    return loss.item()


def compute_alone(device, seconds):
    """Keeps the device busy for that long, while the host does little but wait for it."""
    matrix = torch.randn((8192, 8192) if ON_GPU else (200, 200), device=device)
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        sum((matrix @ matrix).mean() for _ in range(20)).item()


def capture_graphs(device, seconds):
    """A query of a CUDA event by another thread would make a capture fail."""
    values = torch.zeros(8, device=device)
    end = time.monotonic() + seconds
    while ON_GPU and time.monotonic() < end:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            for _ in range(20_000):  # A few tenths of a second, so that inspections fall in it.
                values += 1
        graph.replay()


def main(fault):
    device = torch.device("cpu")
    if ON_GPU:
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
        torch.cuda.set_device(device)
        if torch.cuda.device_count() < int(os.environ["WORLD_SIZE"]):
            os.environ.update(NCCL_HOSTID=f"rank{RANK}", NCCL_SOCKET_IFNAME="lo")
    dist.init_process_group("nccl" if ON_GPU else "gloo")
    model = torch.nn.Linear(64, 64).to(device)
    model = fully_shard(model) if fault == "fsdp-sleep" else DistributedDataParallel(model)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for step in range(30):
        planted = fault if step == 20 else ""
        if planted == "bad-index" and RANK == 1:
            torch.ones(3, device=device)[torch.tensor([3], device=device)].item()
        if planted in ("sleep", "fsdp-sleep") and RANK == 1:
            wait_for_ever()
        if planted == "long-work":
            capture_graphs(device, 8)
            compute_alone(device, 8 * (RANK == 1))
        if planted == "crash" and os.environ["TORCHELASTIC_RESTART_COUNT"] == "0":
            time.sleep(20)  # The standbys do their imports meanwhile.
            os._exit(3)
        optimizer.zero_grad()
        loss = model(torch.randn(16, 64, device=device)).square().mean()
        loss.backward()
        optimizer.step()
        report_metrics(loss.detach(), planted)
    print(f"trained through {dist.get_backend()}", flush=True)
    dist.destroy_process_group()


if __name__ == "__main__":
    main(sys.argv[1])
