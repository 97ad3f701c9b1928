"""The counters of torch.distributed's groups."""

PROGRAM = """
    import os, sys, time, torch, torch.distributed as dist
    def pause(until):
        print("ready" if until == "second" else until, flush=True)
        while not os.path.exists(until): time.sleep(0.02)

    rank, x = int(os.environ["RANK"]), torch.ones(3)
    dist.init_process_group("gloo", "file://" + os.path.abspath("first"), rank=rank, world_size=2)
    alone, pair = dist.new_group([1]), dist.new_group([0, 1])
    for _ in range(3): dist.all_reduce(x)
    dist.broadcast(x, 0, group=pair)
    work = dist.all_reduce(x, group=pair, async_op=True) if rank == 0 else None
    modules = set(sys.modules)
    pause("second")
    assert set(sys.modules) == modules

    work.wait() if rank == 0 else dist.all_reduce(x, group=pair)
    dist.barrier()
    dist.destroy_process_group()
    dist.init_process_group("gloo", "file://" + os.path.abspath("again"), rank=rank, world_size=2)
    dist.all_reduce(x)
    pause("third")
    dist.destroy_process_group()
"""


def counters(rank):
    return {group["name"]: (group["started"], group["finished"]) for group in rank["groups"]}


def test_each_group_shows_what_has_begun_and_ended(start, local):
    job = start(PROGRAM, ranks=2)
    expected = [{"0": (3, 3), "2": (2, 1)}, {"0": (3, 3), "1": (0, 0), "2": (1, 1)}]
    for flags in ([], ["--stacks"]):
        job.ranks_when(lambda rank: counters(rank) == expected[rank["rank"]], flags)

    # A new group takes the name of a destroyed one.
    (local.folder / "second").touch()
    job.launch.wait_for(":third", 2)
    job.ranks_when(lambda rank: counters(rank) == {"0": (1, 1)})
    (local.folder / "third").touch()
    job.launch.finish()


def test_worlds_that_are_not_the_job_are_not_compared(start):
    script = """
        import time, torch, torch.distributed as dist
        dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
        dist.all_reduce(torch.ones(3))
        print("ready", flush=True)
        time.sleep(999)
    """
    ranks = start(script, ranks=2).ranks_when(lambda rank: rank["responsive"])
    assert [rank["groups"] for rank in ranks] == [[], []]
