"""Every collective gives what it gives on Gloo."""

import random
import threading

import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
from torch.distributed import ReduceOp

from tests.torch_distributed.suites.world import assert_same, start, values

RANK, SIZE, GLOO = start()
TYPES = [torch.float32, torch.float64, torch.float16, torch.bfloat16]
INTEGERS = [torch.int8, torch.uint8, torch.int32, torch.int64]
SHAPES = [(), (0,), (1,), (7,), (2, 0, 3), (3, 5), (1500,), (70, 1001)]


class Draw:
    """The arguments of one call. All ranks draw the same, but for the values and the layouts."""

    def __init__(self, seed, layout):
        rng = random.Random(seed)
        self.seed, self.layout = seed, layout
        self.shape, self.dtype = rng.choice(SHAPES), rng.choice(TYPES + INTEGERS)
        ops = [ReduceOp.SUM, ReduceOp.MIN, ReduceOp.MAX, ReduceOp.PRODUCT]
        bitwise = [ReduceOp.BAND, ReduceOp.BOR, ReduceOp.BXOR]
        self.op = rng.choice(ops + bitwise * (self.dtype in INTEGERS))
        self.root = rng.randrange(SIZE)
        self.rows = [[rng.randrange(4) for _ in range(SIZE)] for _ in range(SIZE)]

    def tensor(self, *rows):
        self.seed += 1
        return self.layout(values(self.seed, (*rows, *self.shape), self.dtype))

    def tensors(self):
        return [self.tensor() for _ in range(SIZE)]


def strided(tensor):
    wide = torch.full((*tensor.shape, 2), 9, dtype=tensor.dtype)
    return wide[..., 1].copy_(tensor)


def all_reduce(draw, **how):
    return [tensor := draw.tensor()], dist.all_reduce(tensor, draw.op, **how)


def all_reduce_coalesced(draw, **how):
    tensors = [draw.tensor(), draw.tensor(2)]
    group, options = how["group"] or dist.group.WORLD, dist.AllreduceCoalescedOptions()
    options.reduceOp = draw.op
    return tensors, group.allreduce_coalesced(tensors, options)


def reduce(draw, **how):
    work = dist.reduce(tensor := draw.tensor(), draw.root, draw.op, **how)
    return [tensor] * (draw.root == RANK), work


def broadcast(draw, **how):
    return [tensor := draw.tensor()], dist.broadcast(tensor, draw.root, **how)


def all_gather(draw, **how):
    return (outputs := draw.tensors()), dist.all_gather(outputs, draw.tensor(), **how)


def all_gather_single(draw, **how):
    draw.shape = (2, *draw.shape[1:])
    output = draw.layout(torch.cat(draw.tensors()))
    return [output], dist.all_gather_single(output, draw.tensor(), **how)


def gather(draw, **how):
    outputs = draw.tensors()[: SIZE * (draw.root == RANK)]
    return outputs, dist.gather(draw.tensor(), outputs or None, draw.root, **how)


def scatter(draw, **how):
    inputs = draw.tensors()[: SIZE * (draw.root == RANK)]
    return [output := draw.tensor()], dist.scatter(output, inputs or None, draw.root, **how)


def reduce_scatter(draw, **how):
    return [output := draw.tensor()], dist.reduce_scatter(output, draw.tensors(), draw.op, **how)


def reduce_scatter_single(draw, **how):
    output = draw.tensor(2)
    return [output], dist.reduce_scatter_single(output, draw.tensor(2 * SIZE), draw.op, **how)


def all_to_all(draw, **how):
    return (outputs := draw.tensors()), dist.all_to_all(outputs, draw.tensors(), **how)


def all_to_all_single(draw, **how):
    sent, expected = draw.rows[RANK], [rows[RANK] for rows in draw.rows]
    output, whole = draw.tensor(sum(expected)), draw.tensor(sum(sent))
    return [output], dist.all_to_all_single(output, whole, expected, sent, **how)


CALLS = [
    *(all_reduce, all_reduce_coalesced, reduce, reduce_scatter, reduce_scatter_single),
    *(broadcast, all_gather, all_gather_single, gather, scatter, all_to_all, all_to_all_single),
]


def case_random_calls_give_gloos_results():
    """Gloo gets contiguous tensors, since it is wrong for some that are not."""
    own = random.Random(RANK)
    for seed in range(40 * len(CALLS)):
        call = CALLS[seed % len(CALLS)]
        expected, work = call(Draw(seed, torch.clone), group=GLOO, async_op=True)
        work.wait()
        draw = Draw(seed, own.choice([torch.clone, strided]))
        ours, work = call(draw, group=None, async_op=own.random() < 0.5)
        if work is not None:
            own.choice([work.wait, lambda work=work: work.get_future().wait()])()
        assert_same(ours, expected, f"{call.__name__} with seed {seed}")


def case_many_calls_in_flight_end_in_any_order():
    expected = []
    for seed in range(100):
        outputs, work = CALLS[seed % len(CALLS)](Draw(seed, torch.clone), group=GLOO, async_op=True)
        work.wait()
        expected.append(outputs)
    ours = [
        CALLS[seed % len(CALLS)](Draw(seed, torch.clone), group=None, async_op=True)
        for seed in range(100)
    ]
    for _, work in random.Random(RANK).sample(ours, len(ours)):
        assert work.wait() and work.is_completed()
    assert_same([outputs for outputs, _ in ours], expected)


def case_a_barrier_completes_calls_that_were_never_waited_for():
    outputs = [torch.zeros(5000) for _ in range(SIZE)]
    dist.all_gather(outputs, torch.full((5000,), RANK + 1.0), async_op=True)
    dist.barrier()
    assert [float(each[-1]) for each in outputs] == list(range(1, SIZE + 1))


def case_average_bool_complex_and_float8():
    dist.all_reduce(mean := torch.tensor([2.0 * RANK]), ReduceOp.AVG)
    assert mean == SIZE - 1
    dist.all_reduce(flags := torch.tensor([RANK == 0, False]), ReduceOp.SUM)
    assert flags.tolist() == [True, False]
    dist.all_reduce(number := torch.tensor([1 + 2j]))
    assert number == SIZE * (1 + 2j)
    small = torch.full((3,), RANK + 1.0).to(torch.float8_e4m3fn)
    dist.all_gather_single(gathered := small.new_empty(3 * SIZE), small)
    assert gathered.float()[::3].tolist() == list(range(1, SIZE + 1))


def case_sparse_tensors_are_summed():
    def sparse():
        indices = torch.tensor([[RANK, 5] * RANK], dtype=torch.int64)
        return torch.sparse_coo_tensor(
            indices, values(1, (2 * RANK, 3)), (9, 3), check_invariants=True
        )

    dist.all_reduce(expected := sparse().to_dense(), group=GLOO)
    dist.all_reduce(ours := sparse())
    assert_same(ours.to_dense(), expected)
    (later,) = dist.all_reduce(sparse(), async_op=True).get_future().wait()
    assert_same(later.to_dense(), expected)


def case_lists_may_be_uneven():
    outputs = [torch.zeros(rank, 2) for rank in range(SIZE)]
    dist.all_gather(outputs, torch.full((RANK, 2), float(RANK)))
    assert_same(outputs, [torch.full((rank, 2), float(rank)) for rank in range(SIZE)])
    own = torch.zeros(RANK, 2)
    dist.reduce_scatter(own, outputs)
    assert_same(own, torch.full((RANK, 2), float(RANK * SIZE)))


def case_the_value_of_a_future_is_laid_out_as_on_gloo():
    def gather_two(group):
        outputs = [[torch.zeros(1), torch.zeros(2)] for _ in range(SIZE)]
        work = group.allgather_coalesced(outputs, [values(1, (1,)), values(2, (2,))])
        return work.get_future().wait()

    assert_same(gather_two(dist.group.WORLD), gather_two(GLOO))


def case_inputs_may_lie_in_outputs():
    for count in (2, 100_000):
        for share in range(SIZE):
            whole = torch.full((SIZE, count), float(RANK))
            dist.all_gather_single(whole, whole[share])
            assert whole[:, -1].tolist() == list(range(SIZE))
            dist.reduce_scatter_single(whole[share], whole)
            assert_same(whole[share], torch.full((count,), float(RANK * SIZE)))
        whole = torch.full((SIZE, count), float(RANK))
        dist.all_to_all_single(whole, whole)
        assert_same(whole, torch.arange(float(SIZE))[:, None].expand(SIZE, count))


def case_shapes_may_differ_where_the_elements_line_up():
    dist.all_reduce(loss := torch.tensor(1.0) if RANK else torch.ones(1))
    assert loss == SIZE
    dist.broadcast(tensor := torch.zeros(6) if RANK else torch.ones(2, 1, 3), 0)
    assert tensor.sum() == 6


def case_parameters_and_inference_tensors_are_written():
    weight = torch.nn.Parameter(torch.ones(3, 2).t())
    dist.all_reduce(weight, async_op=True).wait()
    with torch.inference_mode():
        outputs = [torch.zeros(2) for _ in range(SIZE)]
        future = dist.all_gather(outputs, torch.ones(2), async_op=True).get_future()
    assert sum(future.wait()).tolist() == [SIZE, SIZE] == weight[:, 0].tolist()


def case_objects_and_functional_collectives():
    dist.all_gather_object(names := [None] * SIZE, "x" * RANK)
    assert names == ["x" * rank for rank in range(SIZE)]
    dist.scatter_object_list(own := [None], names, SIZE - 1)
    dist.gather_object(own[0], back := [None] * SIZE if RANK == 0 else None)
    assert RANK or back == names
    tensor = values(3, (SIZE * 2,))
    for call in (
        lambda group: functional.all_reduce(tensor, "sum", group),
        lambda group: functional.all_gather_single(tensor, 0, group),
        lambda group: functional.reduce_scatter_single(tensor, "sum", 0, group),
        lambda group: sum(functional.all_reduce_coalesced([tensor, tensor], "max", group)),
        lambda group: functional.all_to_all_single(tensor, None, None, group),
    ):
        assert_same(call(dist.group.WORLD) + 0, call(GLOO) + 0)


def case_a_callback_may_wait_for_another_future():
    def again(future):
        return dist.all_reduce(future.value()[0], async_op=True).get_future().wait()[0]

    future = (
        dist.all_reduce(torch.ones(9000), async_op=True)
        .get_future()
        .then(again)
        .then(lambda done: done.value() + 1)
    )
    assert future.wait()[0] == SIZE**2 + 1


def case_a_future_is_complete_once_its_work_is():
    for _ in range(200):
        work = dist.all_reduce(torch.ones(2), async_op=True)
        future, result = work.get_future(), work.get_future_result()
        work.wait()
        assert result.wait() == 0
        assert work.result()[0][0] == SIZE
        assert future.done() and future.value()[0][0] == SIZE


def case_threads_use_groups_of_their_own():
    def count(group, total):
        for _ in range(100):
            dist.all_reduce(one := torch.ones(3000), group=group)
            total += one[0]

    totals = torch.zeros(3)
    threads = [threading.Thread(target=count, args=(dist.new_group(), each)) for each in totals]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert totals.tolist() == [100 * SIZE] * 3
