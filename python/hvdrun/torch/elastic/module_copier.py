"""Snapshots of a module that share the copies of its frozen weights."""

import copy
from typing import Any, NamedTuple

import torch
from torch.nn.parameter import is_lazy

_BLOCK = 1021  # 64-bit words. A prime, so that blocks do not line up with rows that may be swapped.


class _Copy(NamedTuple):
    version: int
    checksums: torch.Tensor
    tensor: torch.Tensor


class ModuleCopier:
    def __init__(self, module: torch.nn.Module) -> None:
        self._module = module
        self._frozen: dict[tuple[Any, ...], _Copy] = {}

    def copy_state_dict(self) -> Any:
        """A deep copy that must not be modified. Frozen weights are copied only if changed."""
        frozen = {_place(p) for p in self._module.parameters() if _can_share(p)}
        entries = self._module.state_dict()
        kept: dict[tuple[Any, ...], _Copy] = {}
        copies = {}
        for entry in entries.values():
            if _can_share(entry) and (place := _place(entry)) in frozen:
                if place not in kept:
                    kept[place] = _up_to_date(self._frozen.get(place), entry)
                copies[id(entry)] = kept[place].tensor
        self._frozen = kept
        return copy.deepcopy(entries, copies)


def _can_share(value: Any) -> bool:
    """Whether it is a frozen tensor whose memory can be read as 64-bit words."""
    if type(value) not in (torch.Tensor, torch.nn.Parameter) or is_lazy(value):
        return False
    if value.requires_grad or value.layout != torch.strided or value.is_meta or value.is_quantized:
        return False
    if value.is_inference() or value.is_conj() or not value.numel():
        return False
    is_dense = value.permute(value.dim_order()).is_contiguous()
    return bool(is_dense and value.storage_offset() * value.element_size() % 8 == 0)


def _place(tensor: torch.Tensor) -> tuple[Any, ...]:
    return tensor.device, tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride()


def _up_to_date(earlier: _Copy | None, tensor: torch.Tensor) -> _Copy:
    # A write through `.data`, as moving averages often make, does not change the version.
    checksums = _checksums(tensor)
    if earlier and earlier.version == tensor._version and earlier.checksums.equal(checksums):
        return earlier
    return _Copy(tensor._version, checksums, tensor.clone())


def _checksums(tensor: torch.Tensor) -> torch.Tensor:
    """The sum of each whole block, and then the bytes that are left."""
    memory = tensor.as_strided([tensor.numel()], [1]).view(torch.uint8)
    whole = len(memory) - len(memory) % (8 * _BLOCK)
    sums = memory[:whole].view(torch.int64).view(-1, _BLOCK).sum(1)
    return torch.cat([sums.view(torch.uint8), memory[whole:]])
