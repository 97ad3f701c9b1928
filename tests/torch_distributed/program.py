"""Programs that import nothing of hvdrun's: `program.py NAME`. A comment marks a line to find."""

import atexit
import contextlib
import multiprocessing
import os
import signal
import sys
import time
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist


def start(backend="hvdrun", **options):
    dist.init_process_group(backend, **options)
    return dist.get_rank()


def total(count=1, group=None):
    dist.all_reduce(tensor := torch.ones(count), group=group)
    return int(tensor[-1])


def assert_store_has_no_secret():
    """An invitation begins with hvdrun's version, and holds what the secret is derived from."""
    store = dist.distributed_c10d._get_default_store().underlying_store
    while isinstance(store, dist.PrefixStore):
        store = store.underlying_store
    posted = [store.get(key.lstrip("/")) for key in store.list_keys() if "invitation" in key]
    assert posted and not any(b"wire protocol" in each for each in posted), "the store has it"


def engines():
    names = []
    for task in Path("/proc/self/task").iterdir():
        with contextlib.suppress(OSError):  # The thread has just ended.
            names.append((task / "comm").read_text().strip())
    return names.count("hvdrun-links")


def wait_for_file(name):
    while not Path(name).exists():
        time.sleep(0.01)


def again_and_again():
    """The store outlives each group, and keeps its keys."""
    rank = int(os.environ["RANK"])
    store = dist.FileStore("store")
    for turn in range(8):
        time.sleep(0.05 * (turn % 2 == rank))
        start("cpu:hvdrun" if turn % 2 else "hvdrun", store=store, rank=rank, world_size=2)
        assert total(9000) == 2
        dist.destroy_process_group()
    # Rank 0 may still coordinate the last group. A thread stays listed for a moment after its end.
    deadline = time.monotonic() + 30
    while engines() > 1 - rank:
        assert time.monotonic() < deadline, f"{engines()} engines are left"
        time.sleep(0.01)

    start("gloo")
    assert total(9000, dist.new_group(backend="hvdrun")) == 2
    assert_store_has_no_secret()
    dist.destroy_process_group()

    start("cpu:hvdrun,cuda:gloo")  # With PyTorch's own store, and its Flight Recorder.
    assert dist.all_reduce(torch.ones(1), async_op=True).wait() and total(1, dist.new_group()) == 2
    dist.destroy_process_group()

    start()
    work = dist.all_reduce(tensor := torch.ones(9000), async_op=True)
    if rank == 1:  # Rank 0 has no call left, and has not destroyed its group.
        work.get_future().wait()
        assert tensor[0] == 2
    print("done")


def exit_handler():
    atexit.register(lambda: print("the total is", total()))
    start()
    future = dist.barrier(async_op=True).get_future()
    future.then(lambda _: time.sleep(6))  # Longer than a failed rank would wait for it.


def without_rank_0():
    rank, group = start(), dist.new_group([1, 2])
    if rank == 0:
        dist.destroy_process_group()
        return Path("left").touch()
    wait_for_file("left")
    for _ in range(20):
        time.sleep(0.05)
        assert total(9000, group) == 2
    try:
        total()
    except dist.DistBackendError as error:
        print(error)


def child(rank, path):
    if dist.is_initialized():
        dist.destroy_process_group()  # The parent's must not suffer from that.
    start(init_method=f"file://{path}", rank=rank, world_size=3)
    assert total(3_000_000) == 3


def forked_children():
    """They are not the ranks of the launcher, and end without running exit handlers."""
    for turn in range(3):
        path = Path(f"store{turn}").absolute()
        torch.multiprocessing.start_processes(child, (path,), 3, start_method="fork")
        if turn == 0:
            start()
    assert total() == 1
    print("done")


def private_groups(**options):
    """Rank 1 is rank 0 of the unsorted group, which has its own connections."""
    start(**options)
    unsorted = dist.new_group([1, 0], sort_ranks=False)
    if dist.get_rank() < 2:
        assert total(9000, unsorted) == 2
    assert_store_has_no_secret()
    sys.stdout.write(f"the total is {total()}\n")  # In one piece, since ranks may share a pipe.


def private_groups_after_restart():
    private_groups()
    dist.barrier()
    sys.exit(os.environ["HVDRUN_RESTART_COUNT"] == "0")


def private_groups_of_elastic_workers():
    import hvdrun.torch as hvd

    hvd.init()
    private_groups(store=dist.FileStore("store"), rank=hvd.rank(), world_size=hvd.size())


def absent_rank():
    start(store=dist.HashStore(), rank=0, world_size=3, timeout=timedelta(seconds=0.2))


def unseen_mismatch():
    rank = start()
    dist.all_reduce(torch.ones(1 + rank), async_op=True)


def unseen_mismatch_in_child():
    child = multiprocessing.get_context("fork").Process(target=unseen_mismatch)
    child.start()
    child.join()
    sys.exit(child.exitcode)


def deadlock():
    rank, group = start(), dist.new_group(group_desc="evaluation")
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 2))
    loss = model(torch.ones(2)).sum()
    if rank == 0:
        loss.backward()  # in backward
    else:
        dist.barrier(group, async_op=True).get_future().wait()  # in barrier


def slow_rank():
    """Rank 1 is idle with calls pending, while rank 0 waits for it. That is no deadlock."""
    rank = start()
    pending = dist.irecv(torch.ones(1), 0) if rank else None
    if rank == 1:
        pending.get_future()
        Path("go").read_bytes()  # idle
    total()
    pending.wait() if pending else dist.send(torch.ones(1), 1)


def future_outlives_profiler():
    rank, gloo = start(), dist.new_group(backend="gloo")
    if rank == 1:
        dist.barrier(gloo)
        return total()
    with torch.profiler.profile() as profile:
        future = dist.all_reduce(torch.ones(1), async_op=True).get_future()
    dist.barrier(gloo)
    assert future.wait()[0] == 2
    assert "hvdrun::all_reduce" in {event.name for event in profile.events()}


def stopped_rank_0():
    if start() == 0:
        os.kill(os.getpid(), signal.SIGSTOP)
    dist.set_timeout(timedelta(seconds=0.5))
    total()


def killed_rank():
    rank = start()
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 2))
    if rank == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    model(torch.ones(2)).sum().backward()


if __name__ == "__main__":
    globals()[sys.argv[1]]()
