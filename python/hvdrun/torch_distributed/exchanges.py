"""Plans for the calls that only move data. Gather and scatter are alltoalls with empty shares."""

from collections.abc import Sequence

import torch

from hvdrun import _core
from hvdrun.common.operation import ALLGATHER, ALLTOALL, BROADCAST, RECV, SEND
from hvdrun.torch_distributed import tensors as tn
from hvdrun.torch_distributed.group import Group, Plan


def send(tensor: torch.Tensor) -> Plan:
    return Plan(SEND, "send", [tn.as_bits(tn.readable(tensor))], None)


def recv(tensor: torch.Tensor) -> Plan:
    copies: list[tn.Copy] = []
    target = [tn.as_bits(tn.writable(tensor, copies))]
    return Plan(RECV, "recv", target, target, tn.finish_with(copies))


def broadcast(group: Group, tensors: Sequence[torch.Tensor], root: int, index: int) -> Plan:
    """All the tensors of all ranks get the values of the root's tensor `index`."""
    label = f"broadcast with root {group.members[root]}"
    model = tensors[index]
    copies: list[tn.Copy] = []
    values = tn.readable(model) if group.rank == root else tn.writable(model, copies)
    for tensor in tensors:
        if tensor is not model:
            tn.require_type(label, [tensor], model)
            tn.require_elements(label, "each tensor", tensor, model.numel())
            copies.append((tensor, values))
    moved = [tn.as_bits(values)]
    return Plan(BROADCAST, label, moved, moved, tn.finish_with(copies), root=root)


def all_gather_single(
    group: Group, outputs: Sequence[torch.Tensor], inputs: Sequence[torch.Tensor]
) -> Plan:
    label = "all_gather"
    tn.require_count(label, "outputs", outputs, len(inputs))
    copies: list[tn.Copy] = []
    sources, targets = [], []
    for output, own in zip(outputs, inputs, strict=True):
        tn.require_type(label, [output], own)
        tn.require_elements(label, "the output", output, own.numel() * group.size)
        source, target = tn.readable(own), tn.writable(output, copies)
        # FSDP's input is its own share of the output, which the runtime leaves alone.
        if source.data_ptr() != target.data_ptr() + group.rank * source.nbytes:
            source = tn.apart(source, target)
        sources.append(tn.as_bits(source))
        targets.append(tn.as_bits(target))
    return Plan(ALLGATHER, label, sources, targets, tn.finish_with(copies))


def all_gather(
    group: Group, outputs: Sequence[Sequence[torch.Tensor]], inputs: Sequence[torch.Tensor]
) -> Plan:
    """`outputs[i][rank]` gets that rank's `inputs[i]`. Their sizes may differ by rank."""
    label = "all_gather"
    for by_rank, own in zip(outputs, inputs, strict=True):
        tn.require_count(label, "outputs", by_rank, group.size)
        tn.require_type(label, by_rank, own)
        tn.require_elements(label, "this rank's output", by_rank[group.rank], own.numel())
    sizes = [[tensor.numel() for tensor in by_rank] for by_rank in outputs]
    sources = [tn.as_bits(tn.readable(own)) for own in inputs]
    if all(len(set(each)) == 1 for each in sizes):
        copies: list[tn.Copy] = []
        targets = [tn.as_bits(tn.room_for_all(by_rank, copies)) for by_rank in outputs]
        return Plan(ALLGATHER, label, sources, targets, tn.finish_with(copies))

    def finish(request: _core.Request) -> None:
        for i, by_rank in enumerate(outputs):
            shares = tn.own_result(request, i, inputs[i]).split(sizes[i])
            tn.copy_all(list(zip(by_rank, shares, strict=True)))

    label += f" of {', '.join(map(str, sizes))} elements"
    return Plan(ALLGATHER, label, [source.view(-1) for source in sources], None, finish)


def gather(
    group: Group, outputs: Sequence[torch.Tensor], own: torch.Tensor, root: int, is_single: bool
) -> Plan:
    """The root has one output for each rank or, with `is_single`, one for all."""
    label = f"gather with root {group.members[root]}"
    copies: list[tn.Copy] = []
    if group.rank != root:
        target, expected = tn.room(own, 0), [0] * group.size
    elif is_single:
        tn.require_elements(label, "the output", outputs[0], own.numel() * group.size)
        target, expected = tn.writable(outputs[0], copies), [own.numel()] * group.size
    else:
        tn.require_count(label, "outputs", outputs, group.size)
        target, expected = tn.room_for_all(outputs, copies), [each.numel() for each in outputs]
    tn.require_type(label, outputs, own)
    sent = _only_for(group, root, own.numel())
    return _alltoall(label, tn.readable(own), target, copies, sent, expected)


def scatter(group: Group, output: torch.Tensor, inputs: Sequence[torch.Tensor], root: int) -> Plan:
    label = f"scatter with root {group.members[root]}"
    source, sent = tn.room(output, 0), [0] * group.size
    if group.rank == root:
        tn.require_count(label, "inputs", inputs, group.size)
        tn.require_type(label, inputs, output)
        source, sent = tn.packed(inputs), [each.numel() for each in inputs]
    copies: list[tn.Copy] = []
    expected = _only_for(group, root, output.numel())
    return _alltoall(label, source, tn.writable(output, copies), copies, sent, expected)


def all_to_all(
    group: Group, outputs: Sequence[torch.Tensor], inputs: Sequence[torch.Tensor]
) -> Plan:
    label = "all_to_all"
    tn.require_count(label, "inputs", inputs, group.size)
    tn.require_count(label, "outputs", outputs, group.size)
    tn.require_type(label, [*inputs, *outputs], inputs[0])
    copies: list[tn.Copy] = []
    sent, expected = ([each.numel() for each in side] for side in (inputs, outputs))
    target = tn.room_for_all(outputs, copies)
    return _alltoall(label, tn.packed(inputs), target, copies, sent, expected)


def all_to_all_single(
    group: Group,
    output: torch.Tensor,
    whole: torch.Tensor,
    output_rows: Sequence[int],
    input_rows: Sequence[int],
) -> Plan:
    label = "all_to_all"
    tn.require_type(label, [output], whole)
    sent = _elements_by_rank(group, "input", whole, input_rows)
    expected = _elements_by_rank(group, "output", output, output_rows)
    copies: list[tn.Copy] = []
    return _alltoall(label, tn.readable(whole), tn.writable(output, copies), copies, sent, expected)


def _elements_by_rank(
    group: Group, side: str, tensor: torch.Tensor, rows: Sequence[int]
) -> list[int]:
    if tensor.dim() == 0:
        raise RuntimeError(f"all_to_all: the {side} is a scalar, which has no rows to split")
    total = len(tensor)
    shares = rows or [total // group.size] * group.size
    if len(shares) != group.size or sum(shares) != total or min(shares) < 0:
        how = f"into {list(rows)}" if rows else "evenly"
        raise RuntimeError(
            f"all_to_all: the {total} rows of the {side} do not split {how} for {group.size} ranks"
        )
    row_size = tensor.numel() // max(total, 1)
    return [share * row_size for share in shares]


def _only_for(group: Group, rank: int, count: int) -> list[int]:
    return [count if other == rank else 0 for other in range(group.size)]


def _alltoall(
    label: str,
    source: torch.Tensor,
    target: torch.Tensor,
    copies: Sequence[tn.Copy],
    sent: Sequence[int],
    expected: Sequence[int],
) -> Plan:
    return Plan(
        ALLTOALL,
        label,
        [tn.as_bits(tn.apart(source, target))],
        [tn.as_bits(target)],
        tn.finish_with(copies),
        splits=tuple(sent),
        receive_splits=tuple(expected),
    )
