"""Sparse COO tensors, whose allreduce is an allgather of their entries."""

from collections.abc import Callable, Sequence

import torch

from hvdrun.common import job
from hvdrun.common.operation import ALLGATHER, Average, Operation, Sum
from hvdrun.common.process_sets import ProcessSet, global_process_set
from hvdrun.torch.transfer import Transfer


def sparse_allreduce_async(
    tensor: torch.Tensor, name: str | None, op: int, process_set: ProcessSet = global_process_set
) -> Callable[[], torch.Tensor]:
    """Starts summing or averaging a COO tensor. Returns a function that waits for the result.

    The result is not coalesced.
    """
    job.require_for_collective()
    check_reduction(op)
    if not tensor.is_sparse:
        raise ValueError(f"expected a sparse COO tensor, not one with layout {tensor.layout}")
    operation = Operation(ALLGATHER, name, process_set.process_set_id)
    gather = Transfer(operation, entries(tensor), False)
    shape, members = tensor.shape, process_set.size() or 1
    return lambda: from_entries(gather.finish(), shape, op, members)


def check_reduction(op: int) -> None:
    if op not in (Average, Sum):
        raise NotImplementedError("a sparse allreduce supports only Sum and Average")


def entries(tensor: torch.Tensor) -> list[torch.Tensor]:
    """The indices and the values, with a row for each entry."""
    return [tensor._indices().t(), tensor._values()]


def from_entries(
    gathered: Sequence[torch.Tensor], shape: torch.Size, op: int, members: int
) -> torch.Tensor:
    indices, values = gathered
    if op == Average:
        values = values / members
    return torch.sparse_coo_tensor(indices.t(), values, shape, check_invariants=False)


def sparse_dim(tensor: torch.Tensor) -> int:
    """0 for a dense tensor."""
    return tensor.sparse_dim() if tensor.is_sparse else 0


def zeros(like: torch.Tensor, sparse_dim: int) -> torch.Tensor:
    indices = like.new_empty((sparse_dim, 0), dtype=torch.int64)
    values = like.new_empty((0, *like.shape[sparse_dim:]))
    return torch.sparse_coo_tensor(indices, values, like.shape, check_invariants=False)


def rows_present(tensor: torch.Tensor) -> torch.Tensor:
    """A dense tensor over the sparse dimensions, with 1 wherever there is an entry."""
    shape = tensor.shape[: tensor.sparse_dim()]
    present = torch.zeros(shape, dtype=torch.float32, device=tensor.device)
    present[tuple(tensor._indices())] = 1
    return present


def from_dense(dense: torch.Tensor, present: torch.Tensor) -> torch.Tensor:
    """Keeps the entries at which `present` is not 0."""
    indices = present.nonzero().t()
    values = dense[tuple(indices)]
    return torch.sparse_coo_tensor(indices, values, dense.shape, check_invariants=False)
