"""Subgroups, and sends and receives."""

import itertools

import hvdrun.torch as hvd
import torch
import torch.distributed as dist

from tests.torch_distributed.suites.world import assert_same, fails, start

RANK, SIZE, _ = start()
NEXT, PREVIOUS = (RANK + 1) % SIZE, (RANK - 1) % SIZE


def ranks_in(group):
    dist.all_gather_single(ranks := torch.zeros(group.size()), torch.tensor([float(RANK)]), group)
    return ranks.tolist()


def case_members_make_a_group_alone():
    last = list(range(1, SIZE))
    if RANK in last:
        group = dist.new_group(last, use_local_synchronization=True)
        assert ranks_in(group) == last
        dist.broadcast(tensor := torch.full((9000,), float(RANK)), SIZE - 1, group)
        assert tensor[0] == SIZE - 1
        dist.destroy_process_group(group)
    else:  # PyTorch names groups by a count, which has to stay the same on all ranks.
        assert ranks_in(dist.new_group([0], use_local_synchronization=True)) == [0]


def case_groups_of_the_same_ranks_keep_apart():
    groups = [dist.new_group(), dist.new_group()]
    tensors = [torch.ones(1), torch.full((1,), 10.0)]
    order = [RANK % 2, 1 - RANK % 2]
    for work in [dist.all_reduce(tensors[i], group=groups[i], async_op=True) for i in order]:
        work.wait()
    assert tensors == [SIZE, 10 * SIZE]


def case_ranks_may_come_in_any_order():
    backwards = list(range(SIZE))[::-1]
    group = dist.new_group(backwards, sort_ranks=False)
    assert ranks_in(group) == backwards
    dist.destroy_process_group(group)


def case_a_group_can_be_split():
    halves = [list(range(0, SIZE, 2)), list(range(1, SIZE, 2))[::-1]]
    assert ranks_in(dist.split_group(split_ranks=halves)) == halves[RANK % 2]


def case_a_destroyed_group_refuses_calls():
    dist.destroy_process_group(group := dist.new_group())
    with fails("the process group has been destroyed"):
        group.allreduce([torch.ones(1)])


def case_tags_match_in_any_order_and_equal_tags_in_turn():
    for count in (1, 50_000):
        tags = [1, 2, 2]
        works = [dist.isend(torch.full((count,), float(i)), NEXT, tag=tags[i]) for i in range(3)]
        received = torch.zeros(count, 3)
        for i in (1, 2, 0):
            assert dist.recv(received[:, i], PREVIOUS, tag=tags[i]) == PREVIOUS
        assert all(work.wait() for work in works)
        assert_same(received, torch.arange(3.0).expand(count, 3))


def case_a_receive_takes_any_source():
    group = dist.new_group(list(range(SIZE))[-3:])
    for tag, (count, is_posted_first) in enumerate(itertools.product([1, 50_000], [False, True])):
        if RANK == SIZE - 1:
            tensors = [torch.zeros(count) for _ in range(group.size() - 1)]
            works = [dist.irecv(each, None, group, tag) for each in tensors if is_posted_first]
            dist.barrier()
            sources = [dist.get_global_rank(group, work._source_rank()) for work in works]
            sources = sources or [dist.recv(each, None, group, tag) for each in tensors]
            assert [each[-1] for each in tensors] == sources
            assert sorted(sources) == dist.get_process_group_ranks(group)[:-1]
        elif RANK >= SIZE - 3:
            if is_posted_first:
                dist.barrier()
            work = dist.isend(torch.full((count,), float(RANK)), SIZE - 1, group, tag)
            if not is_posted_first:
                dist.barrier()
            work.wait()
        else:
            dist.barrier()


def case_a_ring_of_batched_sends_and_of_objects():
    received = torch.zeros(4)
    pairs = [(dist.isend, torch.full((4,), float(RANK)), NEXT), (dist.irecv, received, PREVIOUS)]
    for work in dist.batch_isend_irecv([dist.P2POp(*pair) for pair in pairs]):
        work.wait()
    assert received[0] == PREVIOUS
    if RANK == 0:
        dist.send_object_list([{"a": 1}], 1)
    elif RANK == 1:
        assert dist.recv_object_list(objects := [None], 0) == 0 and objects == [{"a": 1}]


def case_hvd_works_beside_it():
    work = dist.all_reduce(tensor := torch.ones(9000), async_op=True)
    assert hvd.allreduce(torch.ones(9000), op=hvd.Sum)[0] == SIZE
    assert work.wait() and tensor[0] == SIZE
