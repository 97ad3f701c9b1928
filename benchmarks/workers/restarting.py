"""An ordinary DDP script that resumes from its checkpoint, and says when each phase has ended."""

import os
import socket
import time
from pathlib import Path

#: The time for which a GPU would compute. Test hosts share their cores, so a step sleeps instead.
STEP_SECONDS = 0.05
STEPS_PER_CHECKPOINT = 20


def note(*words: object) -> None:
    os.write(1, f"{' '.join(map(str, words))} {time.monotonic()}\n".encode())


def main() -> None:
    note("PHASE start")
    import torch

    note("PHASE import")
    torch.distributed.init_process_group("gloo")
    rank, size = torch.distributed.get_rank(), torch.distributed.get_world_size()
    note("PHASE rendezvous")
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(64, 64))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    note("PHASE model")

    checkpoint, done = Path("checkpoint"), 0
    if checkpoint.exists():
        weights, moments, done = torch.load(checkpoint)
        model.load_state_dict(weights)
        optimizer.load_state_dict(moments)
    for step in range(done + 1, 10**9):
        optimizer.zero_grad()
        loss = model(torch.randn(8, 64)).square().mean()
        time.sleep(STEP_SECONDS)
        loss.backward()
        optimizer.step()
        if step == done + 1:
            note("STEPPED", socket.gethostname(), os.getpid(), rank, size)
        if rank == 0:
            note("PROGRESS", step)
        if rank == 0 and step % STEPS_PER_CHECKPOINT == 0:
            torch.save([model.state_dict(), optimizer.state_dict(), step], "checkpoint.new")
            Path("checkpoint.new").replace(checkpoint)


if __name__ == "__main__":
    main()
