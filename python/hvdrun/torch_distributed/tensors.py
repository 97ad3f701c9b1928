"""Stand-ins for tensors that the runtime cannot use as they are: strided, on a GPU, or aliased."""

from collections.abc import Sequence

import torch

from hvdrun import _core
from hvdrun.common.torch_support import is_plain
from hvdrun.torch_distributed.work import Finish

#: A tensor of the caller's, and one with the values that it is to get.
Copy = tuple[torch.Tensor, torch.Tensor]

KNOWN_TYPES = frozenset(getattr(torch, name) for name in _core.DTYPES)
_INTEGER_OF_SIZE = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def readable(tensor: torch.Tensor) -> torch.Tensor:
    """The tensor if it is plain, and otherwise a plain copy."""
    if is_plain(tensor):
        return tensor
    return tensor.detach().cpu().resolve_conj().resolve_neg().contiguous()


def writable(tensor: torch.Tensor, copies: list[Copy]) -> torch.Tensor:
    """The tensor if it is plain. Otherwise a CPU buffer, whose copy back is added to `copies`."""
    if is_plain(tensor):
        return tensor
    copies.append((tensor, room(tensor, *tensor.shape)))
    return copies[-1][1]


def room(like: torch.Tensor, *shape: int) -> torch.Tensor:
    return torch.empty(shape, dtype=like.dtype, device="cpu")


def packed(tensors: Sequence[torch.Tensor]) -> torch.Tensor:
    """All their elements, one tensor after the other."""
    return torch.cat([readable(tensor).detach().view(-1) for tensor in tensors])


def room_for_all(tensors: Sequence[torch.Tensor], copies: list[Copy]) -> torch.Tensor:
    """One CPU buffer for all the tensors, in order. The copies back are added to `copies`."""
    sizes = [tensor.numel() for tensor in tensors]
    whole = room(tensors[0], sum(sizes))
    copies.extend(zip(tensors, whole.split(sizes), strict=True))
    return whole


def apart(source: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
    """`source`, or a copy if writing to `target` would change it. Both are plain."""
    distance = source.data_ptr() - target.data_ptr()
    return source.detach().clone() if -source.nbytes < distance < target.nbytes else source


def as_bits(tensor: torch.Tensor) -> torch.Tensor:
    """For moving a type that the runtime does not know, such as float8."""
    if tensor.dtype in KNOWN_TYPES:
        return tensor
    return tensor.detach().view(_INTEGER_OF_SIZE[tensor.element_size()])


def copy_all(copies: Sequence[Copy]) -> None:
    # Like the runtime's own writes, these are hidden from autograd, on whichever thread they run.
    with torch.inference_mode():
        for target, values in copies:
            target.data.copy_(values.view(target.shape))


def finish_with(copies: Sequence[Copy]) -> Finish | None:
    return (lambda _: copy_all(copies)) if copies else None


def own_result(request: _core.Request, index: int, like: torch.Tensor) -> torch.Tensor:
    """A result that the runtime has allocated."""
    _, shape = request.result(index)
    if 0 in shape:
        return room(like, *shape)
    return torch.from_dlpack(request.result_dlpack(index)).view(like.dtype)


def require_elements(call: str, what: str, tensor: torch.Tensor, count: int) -> None:
    if tensor.numel() != count:
        raise RuntimeError(
            f"{call}: {what} must have {count} elements, but its shape is {list(tensor.shape)}"
        )


def require_type(call: str, tensors: Sequence[torch.Tensor], like: torch.Tensor) -> None:
    for tensor in tensors:
        if tensor.dtype != like.dtype:
            raise RuntimeError(
                f"{call}: the tensors must have one type, not {like.dtype} and {tensor.dtype}"
            )


def require_count(call: str, what: str, items: Sequence[object], count: int) -> None:
    if len(items) != count:
        raise RuntimeError(f"{call}: expected {count} {what}, not {len(items)}")
