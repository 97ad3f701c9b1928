"""The gradients of the collectives, and what else is particular to PyTorch's tensors."""

import horovod.torch as hvd
import pytest
import torch
from torch.testing import assert_close


def gradient(function, tensor, weight):
    """The gradient of sum(function(tensor) * weight)."""
    leaf = tensor.double().requires_grad_()
    (function(leaf) * weight).sum().backward()
    return leaf.grad


def full(shape, value):
    return torch.full(shape, float(value), dtype=torch.float64)


def case_allreduce_repeats_its_reduction_and_factors():
    weight, size = hvd.rank() + 1, hvd.size()
    ones, total = torch.ones(3), size * (size + 1) / 2
    assert_close(gradient(hvd.allreduce, ones, weight), full([3], total / size))
    options = {"op": hvd.Sum, "prescale_factor": 2, "postscale_factor": 3, "name": "scaled"}
    assert_close(
        gradient(lambda t: hvd.allreduce(t, **options), ones, weight), full([3], 6 * total)
    )
    fp16 = {"compression": hvd.Compression.fp16, "op": hvd.Sum}
    assert_close(gradient(lambda t: hvd.allreduce(t, **fp16), ones, weight), full([3], total))


def case_allgather_averages_and_takes_its_own_rows():
    rank, size = hvd.rank(), hvd.size()
    owners = torch.cat([full([r + 1], r) for r in range(size)])
    grad = gradient(hvd.allgather, torch.ones(rank + 1), owners * (rank + 1))
    assert_close(grad, full([rank + 1], rank * (size + 1) / 2))


def case_broadcast_averages_on_the_root():
    root = hvd.size() - 1
    grad = gradient(lambda t: hvd.broadcast(t, root), torch.ones(2), hvd.rank())
    assert_close(grad, full([2], root / 2 if hvd.rank() == root else 0))


def case_alltoall_returns_the_rows():
    rank, size = hvd.rank(), hvd.size()
    assert_close(gradient(hvd.alltoall, torch.ones(size), rank), torch.arange(size).double())
    splits = [rank + 1] * size
    grad = gradient(lambda t: hvd.alltoall(t, splits)[0], torch.ones(sum(splits) + 1), rank + 1)
    expected = torch.arange(1, size + 1).repeat_interleave(rank + 1)
    assert_close(grad, torch.cat([expected.double(), full([1], 0)]))


def case_reducescatter_gathers_and_multiplies_a_sum_by_the_size():
    size = hvd.size()
    owners = torch.tensor([0, *range(size)]).double() if size > 1 else full([2], 0)
    for op, factor in [(hvd.Average, 2), (hvd.Sum, 2 * size)]:
        grad = gradient(
            lambda t, op=op: hvd.reducescatter(t, op=op, prescale_factor=2),
            torch.ones(size + 1),
            hvd.rank() + 1,
        )
        assert_close(grad, (owners + 1) * factor)


def case_sendrecv_sends_the_gradient_back():
    rank, size = hvd.rank(), hvd.size()
    after, before = (rank + 1) % size, (rank - 1) % size
    grad = gradient(lambda t: hvd.sendrecv(t, after, before), torch.ones(2), rank)
    assert_close(grad, full([2], after))


def case_groups_match_their_single_forms():
    rank, size = hvd.rank(), hvd.size()
    for grouped, single, rows in [
        (hvd.grouped_allreduce, hvd.allreduce, [2, 3]),
        (hvd.grouped_allgather, hvd.allgather, [rank, size - rank]),
        (hvd.grouped_reducescatter, hvd.reducescatter, [size + 1, 2]),
    ]:
        leaves = [(torch.arange(2.0 * n).view(n, 2) + rank).requires_grad_() for n in rows]
        together = grouped([*leaves, torch.ones(size, dtype=torch.int64)])[:2]
        apart = [single(leaf) for leaf in leaves]
        losses = [sum(r.square().sum() for r in results) for results in (together, apart)]
        assert_close(*(torch.autograd.grad(loss, leaves) for loss in losses))


def case_second_derivative():
    leaf = torch.tensor(3.0, requires_grad=True)
    (first,) = torch.autograd.grad(hvd.allreduce(leaf) ** 3, leaf, create_graph=True)
    assert_close(torch.autograd.grad(first, leaf)[0], torch.tensor(18.0))


def case_only_the_plain_forms_are_recorded():
    leaf = torch.ones(2, requires_grad=True)
    assert not hvd.synchronize(hvd.allreduce_async(leaf)).requires_grad
    with torch.no_grad():
        assert not hvd.allreduce(leaf).requires_grad
    with torch.inference_mode():
        assert hvd.allreduce_(torch.ones(2), op=hvd.Sum).tolist() == [hvd.size()] * 2


def case_overwriting_a_saved_tensor_is_noticed():
    saved = torch.ones(2, requires_grad=True).exp()
    hvd.allreduce_(saved)
    with pytest.raises(RuntimeError, match="inplace"):
        saved.sum().backward()


def case_lazy_views_are_resolved():
    value, size = torch.tensor([1 + 2j]), hvd.size()
    assert hvd.allreduce(value.conj(), op=hvd.Sum).item() == size * (1 - 2j)
    assert hvd.allreduce(value.conj().imag, op=hvd.Sum).item() == -2 * size
    assert hvd.allreduce(torch.ones(1).expand(3), op=hvd.Sum).tolist() == [size] * 3
    hvd.allreduce_(value.conj(), op=hvd.Sum)
    assert value.item() == size * (1 + 2j)


def case_unsupported_tensors_are_refused():
    for tensor in (
        torch.ones(2).to_sparse(),
        torch.ones(2, device="meta"),
        torch.ones(2).to(torch.float8_e5m2),
    ):
        with pytest.raises(ValueError):
            hvd.allreduce(tensor)
    with pytest.raises(ValueError, match="int32"):
        hvd.alltoall(torch.ones(hvd.size()), torch.ones(hvd.size(), dtype=torch.int64))


def case_sparse_allreduce_is_not_coalesced():
    rank, size = hvd.rank(), hvd.size()
    dense = [torch.eye(5)[: r + 1].sum(0).diag() * r for r in range(size)]
    for op, expected in [(hvd.Sum, sum(dense)), (hvd.Average, sum(dense) / size)]:
        result = hvd.sparse_allreduce_async(dense[rank].to_sparse(), "sparse", op)()
        assert result._nnz() == sum(each.count_nonzero() for each in dense)
        assert_close(result.to_dense(), expected)
    with pytest.raises(NotImplementedError):
        hvd.sparse_allreduce_async(dense[rank].to_sparse(), "sparse", hvd.Max)


def case_forked_data_loader():
    def collate(items):
        with pytest.raises(RuntimeError, match="fork"):
            hvd.allreduce(torch.ones(1))
        hvd.shutdown()  # As at a child's exit; it must not end the parent's job.
        return torch.tensor(items, device="cpu")

    pending = hvd.allgather_async(torch.ones(1), name="across the fork")
    loader = torch.utils.data.DataLoader(
        range(12), 3, num_workers=2, collate_fn=collate, multiprocessing_context="fork"
    )
    assert sum(hvd.allreduce(batch, op=hvd.Sum).sum() for batch in loader) == 66 * hvd.size()
    assert len(hvd.synchronize(pending)) == hvd.size()


def case_a_rank_that_flushes_subnormals_gets_the_same_bits():
    subnormals = torch.ones(3000, dtype=torch.int32).view(torch.float32)
    torch.set_flush_denormal(hvd.rank() == 0)
    try:
        results = [hvd.allreduce(subnormals, op=hvd.Sum) for _ in range(20)]
    finally:
        torch.set_flush_denormal(False)
    assert all((result.view(torch.int32) == hvd.size()).all() for result in results)
