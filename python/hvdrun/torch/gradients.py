"""The collectives as autograd functions, with Horovod's gradients. These have gradients in turn."""

from collections.abc import Sequence
from typing import Any

import torch

from hvdrun import _core
from hvdrun.common import job
from hvdrun.common.backend import Backend
from hvdrun.common.operation import ALLGATHER, ALLREDUCE, BROADCAST, Operation, Sum
from hvdrun.torch import compiling, transfer


def needs_gradient(tensors: Sequence[torch.Tensor]) -> bool:
    return torch.is_grad_enabled() and any(getattr(t, "requires_grad", False) for t in tensors)


def run(operation: Operation, tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    """An allreduce, allgather, broadcast or reducescatter."""
    if needs_gradient(tensors):
        return list(Collective.apply(operation, *tensors))
    return compiling.run(operation, tensors)


def _for_gradient(forward: Operation, kind: int, part: str = "grad") -> Operation:
    name = None if forward.name is None else f"{forward.name}.{part}"
    return Operation(kind, name, forward.process_set_id)


def _members(operation: Operation) -> list[int]:
    return _core.process_set_ranks(operation.process_set_id or 0)


class Collective(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, operation: Operation, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        ctx.operation = operation
        if operation.kind == ALLGATHER:
            ctx.rows = [tensor.shape[0] if tensor.dim() else 0 for tensor in tensors]
        return tuple(compiling.run(operation, tensors))

    @staticmethod
    def backward(ctx: Any, *grads: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        forward: Operation = ctx.operation
        average = _for_gradient(forward, ALLREDUCE)
        if forward.kind == ALLREDUCE:
            return None, *run(Operation(ALLREDUCE, average.name, *forward[2:]), grads)
        if forward.kind == BROADCAST:
            (grad,) = run(average, grads)
            return None, grad if job.current().rank == forward.peer else torch.zeros_like(grad)
        if forward.kind == ALLGATHER:
            starts = _first_rows(forward, ctx.rows)
            parts = zip(run(average, grads), starts, ctx.rows, strict=True)
            return None, *(grad.narrow(0, start, rows) for grad, start, rows in parts)
        factor = forward.prescale * forward.postscale
        if forward.reduction == Sum:
            factor *= len(_members(forward))
        return None, *run(_for_gradient(forward, ALLGATHER), [grad * factor for grad in grads])


def _first_rows(forward: Operation, rows: list[int]) -> list[int]:
    """Where this rank's rows lie in each result of an allgather. A joined rank has none."""
    rank = job.current().rank
    own = torch.tensor([[rank, *rows]], device="cpu")
    (everyone,) = transfer.run(_for_gradient(forward, ALLGATHER, "rows"), [own])
    return list(everyone[everyone[:, 0] < rank, 1:].sum(0).tolist())


class Alltoall(torch.autograd.Function):
    """Fills `received` with the number of rows that came from each member."""

    @staticmethod
    def forward(
        ctx: Any, operation: Operation, tensor: torch.Tensor, received: list[int]
    ) -> torch.Tensor:
        done = transfer.Transfer(operation, [tensor], False, _core.run)
        received[:] = done.request.splits()
        ctx.reverse = _for_gradient(operation, operation.kind)._replace(numbers=tuple(received))
        ctx.rows = len(tensor)
        return done.finish()[0]

    @staticmethod
    def backward(ctx: Any, grad: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        grad = Alltoall.apply(ctx.reverse, grad, [])
        if unsent := ctx.rows - len(grad):
            grad = torch.cat([grad, grad.new_zeros(unsent, *grad.shape[1:])])
        return None, grad, None


class Sendrecv(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        backend: Backend[torch.Tensor],
        operation: Operation,
        tensor: torch.Tensor,
        dest: int | None,
        source: int | None,
    ) -> torch.Tensor:
        ctx.reverse = backend, _for_gradient(operation, operation.kind), source, dest
        return Backend.sendrecv(backend, operation, tensor, dest, source)

    @staticmethod
    def backward(ctx: Any, grad: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        backend, operation, dest, source = ctx.reverse
        return None, None, Sendrecv.apply(backend, operation, grad, dest, source), None, None
