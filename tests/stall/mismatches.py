"""A script for torchrun whose ranks call collectives that complete, although some of them differ.

    mismatches.py NAME...

Each name is a function below. They run in turn, on 3 ranks for `correct` and otherwise on 2.
"""

import contextlib
import os
import sys
import time

import torch
import torch.distributed as dist

RANK, SIZE = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])


def init():
    dist.init_process_group("gloo")


def init_again():
    """The store's port changes, since rank 0 may still serve the old one."""
    server = dist.TCPStore("127.0.0.1", 0, is_master=True, wait_for_workers=False)
    port = torch.tensor(server.port)
    dist.broadcast(port, 0)
    dist.destroy_process_group()
    store = server if RANK == 0 else dist.TCPStore("127.0.0.1", int(port))
    dist.init_process_group("gloo", store=store, rank=RANK, world_size=SIZE)


def destroy():
    dist.barrier()
    dist.destroy_process_group()


def exit_at_once():
    os._exit(0)


def short_broadcast(group=None):
    dist.broadcast(torch.ones(5 if RANK == 0 else 9), 0, group)


def other_type():
    dist.all_reduce(torch.ones(4, dtype=torch.float32 if RANK == 0 else torch.int32))


def other_type_coalesced():
    piece = torch.ones(4, dtype=torch.float32 if RANK == 0 else torch.int32)
    dist.all_gather_coalesced([[piece.clone()] for _ in range(SIZE)], [piece])


def short_gather():
    piece = torch.ones(9 if RANK == 0 else 5)
    dist.gather(piece, [piece.clone(), piece.clone()] if RANK == 0 else None)


def in_a_destroyed_group():
    group = dist.new_group([0, 1])
    short_broadcast(group)
    dist.barrier(group)
    dist.destroy_process_group(group)


def many(count=1500):
    for step in range(count):
        dist.broadcast(torch.ones(9 if step % 2 else 5), 0)


def forever():
    while True:
        many(2)
        time.sleep(0.25)


def inputs_that_may_differ():
    ranks = range(SIZE)
    mine = torch.ones(RANK + 1)
    dist.all_to_all_single(
        torch.ones(sum(ranks) + SIZE), mine.repeat(SIZE), [r + 1 for r in ranks], [RANK + 1] * SIZE
    )
    pieces = [torch.ones(2) for _ in ranks]
    dist.gather(torch.ones(2), pieces if RANK == 1 else None, 1)
    dist.scatter(torch.ones(2), pieces if RANK == 1 else None, 1)
    dist.reduce_scatter(mine, [torch.ones(r + 1) for r in ranks])
    dist.all_gather_object([None] * SIZE, "x" * 100 * RANK)
    dist.all_reduce(torch.eye(4).tril(-RANK).to_sparse())
    dist.all_reduce(torch.ones(2, 6) if RANK else torch.ones(12))
    dist.all_reduce_coalesced([torch.ones(RANK + 1), torch.ones(5 - RANK)])
    dist.all_reduce(torch.ones(0, dtype=torch.float32 if RANK else torch.int64))
    dist.broadcast(torch.ones(3) if RANK else torch.ones(3).view(torch.uint8), 0)
    dist.monitored_barrier()
    dist.barrier()


def transfers():
    if RANK == 0:
        dist.send(torch.ones(7), 1)
        dist.batch_isend_irecv([dist.P2POp(dist.isend, torch.ones(2), 2)])[0].wait()
    elif RANK == 1:
        dist.recv(torch.ones(7), 0)
    else:
        dist.batch_isend_irecv([dist.P2POp(dist.irecv, torch.ones(2), 0)])[0].wait()
    many(4)


def uneven_all_gather():
    """Gloo refuses it, and yet it is recorded."""
    with contextlib.suppress(RuntimeError, ValueError):
        dist.all_gather([torch.ones(r + 1) for r in range(SIZE)], torch.ones(RANK + 1))


def refused_calls():
    """Each shifts the numbers of one rank's later collectives. In the end they agree again."""
    group = dist.new_group()
    for rank in range(SIZE):
        if rank == RANK:
            with contextlib.suppress(RuntimeError, ValueError):
                group.broadcast(torch.ones(1), SIZE)
        for size in range(1, 4):
            dist.broadcast(torch.ones(10 * rank + size), 0, group)


def groups_of_one_name():
    for turn, ranks in enumerate([[0, 1], [0, 1], [1, 2], [0, 2]]):
        group = dist.new_group(ranks)
        if RANK in ranks:
            dist.all_reduce(torch.ones(turn + 1), group=group)
            dist.destroy_process_group(group)
    # Both groups post their first member's address under one key, so they must connect in turn.
    if RANK == 2:
        dist.barrier()
    own = dist.new_group([0, 1] if RANK < 2 else [2])
    if RANK < 2:
        dist.barrier()
    dist.all_reduce(torch.ones(1 if RANK < 2 else 2), group=own)


def uneven_training():
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 4))
    with model.join():
        for _ in range(2 + 2 * RANK):
            model(torch.ones(RANK + 1, 4)).sum().backward()


def correct():
    inputs_that_may_differ()
    transfers()
    uneven_all_gather()
    refused_calls()
    groups_of_one_name()
    uneven_training()
    init_again()
    dist.all_reduce(torch.ones(11))
    # A rank that leaves no record of this world must not be judged by that of the first.
    if RANK == 2:
        dist.barrier()
        exit_at_once()
    destroy()


def own_worlds():
    """Each rank forks a world of the job's size, and all of them have a store of the same name."""
    os.mkdir(str(RANK))
    os.chdir(str(RANK))
    child = os.fork()
    dist.init_process_group(
        "gloo", store=dist.FileStore("store"), rank=int(child == 0), world_size=SIZE
    )
    dist.all_reduce(torch.ones(RANK + 1))
    destroy()
    if child:
        os.wait()


for name in sys.argv[1:]:
    globals()[name]()
