"""Plans for the collectives that reduce."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.distributed import ReduceOp

from hvdrun import _core
from hvdrun.common.operation import (
    ALLGATHER,
    ALLREDUCE,
    REDUCESCATTER,
    Average,
    Max,
    Min,
    Product,
    Sum,
)
from hvdrun.torch_distributed import tensors as tn
from hvdrun.torch_distributed.group import Group, Plan

_Combine = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]

IN_RUNTIME = {
    ReduceOp.SUM: Sum,
    ReduceOp.AVG: Average,
    ReduceOp.MIN: Min,
    ReduceOp.MAX: Max,
    ReduceOp.PRODUCT: Product,
}
_BITWISE: dict[Any, _Combine] = {
    ReduceOp.BAND: torch.bitwise_and,
    ReduceOp.BOR: torch.bitwise_or,
    ReduceOp.BXOR: torch.bitwise_xor,
}
_COMBINE: dict[Any, _Combine] = {
    ReduceOp.SUM: torch.add,
    ReduceOp.MIN: torch.minimum,
    ReduceOp.MAX: torch.maximum,
    ReduceOp.PRODUCT: torch.mul,
    **_BITWISE,
}


def allreduce(group: Group, label: str, tensors: Sequence[torch.Tensor], op: Any) -> Plan:
    """Each tensor by itself, in place."""
    dense = [tn.readable(tensor) for tensor in tensors]
    copies = [pair for pair in zip(tensors, dense, strict=True) if pair[0] is not pair[1]]
    return _reduce(group, label, dense, dense, copies, op)


def reduce(
    group: Group,
    label: str,
    tensors: Sequence[torch.Tensor],
    op: Any,
    keeps: Sequence[torch.Tensor],
) -> Plan:
    """Reduces over all the tensors of all ranks, into those of `keeps`."""
    first = tensors[0]
    tn.require_type(label, tensors, first)
    for tensor in tensors:
        tn.require_elements(label, "each tensor", tensor, first.numel())
    if len(tensors) > 1 and op not in _COMBINE:
        raise RuntimeError(f"{label}: {op.name} takes one tensor from each rank")
    own = tn.readable(first)
    for tensor in tensors[1:]:
        own = _COMBINE[op](own.detach(), tn.readable(tensor).detach().view(own.shape))
    in_place = own is first and len(keeps) > 0
    total = own if in_place else tn.room(own, *own.shape)
    copies = [] if in_place else [(tensor, total) for tensor in keeps]
    return _reduce(group, label, [own], [total], copies, op)


def sparse_allreduce(tensors: Sequence[torch.Tensor], op: Any) -> Plan:
    """Each rank gets the entries of all, and adds them up in the same order."""
    first = tensors[0]
    if op != ReduceOp.SUM:
        raise RuntimeError(f"all_reduce: a sparse tensor can only be summed, not take {op.name}")
    own = functools.reduce(torch.add, (tensor.detach().cpu() for tensor in tensors)).coalesce()
    parts = [own.indices().t().contiguous(), own.values().contiguous()]

    def finish(request: _core.Request) -> None:
        indices, values = (tn.own_result(request, i, part) for i, part in enumerate(parts))
        total = torch.sparse_coo_tensor(indices.t(), values, own.shape, check_invariants=False)
        with torch.inference_mode(first.is_inference()), torch.no_grad():
            for tensor in tensors:
                tensor.copy_(total.coalesce())

    return Plan(ALLGATHER, f"all_reduce of a sparse {list(first.shape)}", parts, None, finish)


def reduce_scatter_single(
    group: Group, outputs: Sequence[torch.Tensor], inputs: Sequence[torch.Tensor], op: Any
) -> Plan:
    label = "reduce_scatter"
    tn.require_count(label, "outputs", outputs, len(inputs))
    for output, whole in zip(outputs, inputs, strict=True):
        tn.require_type(label, [output], whole)
        tn.require_elements(label, "the input", whole, output.numel() * group.size)
    sources = [tn.readable(whole) for whole in inputs]
    copies: list[tn.Copy] = []
    if op in _BITWISE:
        totals = [tn.room(whole, group.size, whole.numel() // group.size) for whole in inputs]
        copies += [(own, total[group.rank]) for own, total in zip(outputs, totals, strict=True)]
        return _reduce(group, label, sources, totals, copies, op)
    targets = [tn.writable(output, copies) for output in outputs]
    sources = list(map(tn.apart, sources, targets))
    reduction = _runtime_reduction(label, sources, op)
    return Plan(REDUCESCATTER, label, sources, targets, tn.finish_with(copies), reduction)


def reduce_scatter(
    group: Group, output: torch.Tensor, inputs: Sequence[torch.Tensor], op: Any
) -> Plan:
    label = "reduce_scatter"
    tn.require_count(label, "inputs", inputs, group.size)
    tn.require_type(label, inputs, output)
    tn.require_elements(label, "the output", output, inputs[group.rank].numel())
    sizes, whole = [tensor.numel() for tensor in inputs], tn.packed(inputs)
    if len(set(sizes)) == 1:
        return reduce_scatter_single(group, [output], [whole], op)
    own = whole.split(sizes)[group.rank]
    return _reduce(group, f"{label} of {sizes} elements", [whole], [whole], [(output, own)], op)


def _reduce(
    group: Group,
    label: str,
    inputs: Sequence[torch.Tensor],
    outputs: Sequence[torch.Tensor],
    copies: Sequence[tn.Copy],
    op: Any,
) -> Plan:
    if op not in _BITWISE:
        reduction = _runtime_reduction(label, inputs, op)
        return Plan(ALLREDUCE, label, inputs, outputs, tn.finish_with(copies), reduction)
    if any(tensor.is_floating_point() or tensor.is_complex() for tensor in inputs):
        raise RuntimeError(f"{label}: ReduceOp.{op.name} is for integers and bools only")
    # The runtime has no bitwise reductions, so each rank combines the tensors of all.
    stacks = [tn.room(tensor, group.size, tensor.numel()) for tensor in inputs]

    def finish(_: _core.Request) -> None:
        totals = [functools.reduce(_BITWISE[op], stack) for stack in stacks]
        tn.copy_all([*zip(outputs, totals, strict=True), *copies])

    return Plan(ALLGATHER, f"{label} with {op.name}", inputs, stacks, finish)


def _runtime_reduction(label: str, tensors: Sequence[torch.Tensor], op: Any) -> int:
    if op not in IN_RUNTIME:
        raise RuntimeError(f"{label}: this back end, like Gloo, has no ReduceOp.{op.name}")
    for tensor in tensors:
        if tensor.dtype not in tn.KNOWN_TYPES or (tensor.dtype, op) == (torch.bool, ReduceOp.AVG):
            raise RuntimeError(f"{label}: ReduceOp.{op.name} is not defined for {tensor.dtype}")
    return IN_RUNTIME[op]
