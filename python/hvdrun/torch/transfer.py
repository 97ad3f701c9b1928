"""The one place where tensors go to the runtime and results come back. It records no gradients."""

from collections.abc import Callable, Sequence

import torch
from torch.utils.dlpack import from_dlpack, to_dlpack

from hvdrun import _core
from hvdrun.common.operation import KEEPS_SHAPE, REDUCESCATTER, SEND, Operation
from hvdrun.common.torch_support import is_plain, show_in_profiler
from hvdrun.torch import devices
from hvdrun.torch.gpu_results import LateResults, own_shares

show_in_profiler()


class Transfer:
    """A submitted operation. It keeps the tensors that `finish` needs."""

    __slots__ = ("dense", "given", "kind", "late", "place", "request", "results")

    def __init__(
        self,
        operation: Operation,
        tensors: Sequence[torch.Tensor],
        in_place: bool,
        call: Callable[..., _core.Request] = _core.submit,
    ) -> None:
        self.kind = operation.kind
        self.given = tensors
        self.dense = [
            tensor if is_plain(tensor) else _reachable_and_dense(tensor) for tensor in tensors
        ]
        inputs = _export(self.dense)
        self.place = devices.place_of(self.dense)
        self.results: list[torch.Tensor] | None = None
        self.late: LateResults | None = None
        outputs: tuple[object, ...] | LateResults | None = None
        if in_place:
            self.results, outputs = list(tensors), inputs
        elif self.kind in KEEPS_SHAPE:
            self.results = self.dense = [torch.empty_like(tensor) for tensor in self.dense]
            outputs = _export(self.results)
        elif self.place is not None and self.kind != SEND:
            if self.kind == REDUCESCATTER and (shares := own_shares(operation, self.dense)):
                self.results = self.dense = shares
                outputs = _export(shares)
            else:
                outputs = LateResults(self.dense, self.place[1], call is _core.run)
                self.results = self.dense = outputs.tensors
                self.late = outputs
        self.request = call(operation, inputs, outputs, self.place)

    def finish(self) -> list[torch.Tensor]:
        """On a GPU, the results are ready for later work in the current stream."""
        if self.place is None:
            self.request.wait()
        else:
            self._order_current_stream(*self.place[1:])
        if self.kind == SEND:
            return [None]
        if self.results is None:
            return [_adopt(self.request, i, like) for i, like in enumerate(self.given)]
        if self.results is self.dense:
            pairs = zip(self.results, self.given, strict=True)
            return [devices.bring_back(result, like) for result, like in pairs]
        for result, dense in zip(self.results, self.dense, strict=True):
            if result is not dense:
                result.data.copy_(dense)
        return self.results

    def _order_current_stream(self, index: int, submitted_in: int) -> None:
        stream = devices.current_stream(index)
        self.request.stream_wait(stream.cuda_stream)
        allocated_in = submitted_in if self.late is None else self.late.stream.cuda_stream
        if stream.cuda_stream != allocated_in:
            # PyTorch would give their memory out again as soon as the first stream allows.
            for tensor in self.dense:
                tensor.record_stream(stream)


def run(
    operation: Operation, tensors: Sequence[torch.Tensor], in_place: bool = False
) -> list[torch.Tensor]:
    """Runs an operation to its end."""
    if len(tensors) == 1 and operation.kind != SEND and is_plain(tensor := tensors[0]):
        return [run_plain(operation, tensor, in_place)[0]]
    return Transfer(operation, tensors, in_place, _core.run).finish()


def run_plain(
    operation: Operation, tensor: torch.Tensor, in_place: bool = False
) -> tuple[torch.Tensor, _core.Request]:
    """A fast path. A small call takes microseconds, and a Transfer would add a third to that."""
    try:
        inputs: tuple[object, ...] = (to_dlpack(tensor),)
    except (BufferError, RuntimeError):
        inputs = _export([tensor])
    if in_place:
        return tensor, _core.run(operation, inputs, inputs, None)
    if operation.kind in KEEPS_SHAPE:
        result = torch.empty_like(tensor)
        return result, _core.run(operation, inputs, (to_dlpack(result),), None)
    request = _core.run(operation, inputs, None, None)
    return _adopt(request, 0, tensor), request


def _adopt(request: _core.Request, index: int, like: torch.Tensor) -> torch.Tensor:
    _, shape = request.result(index)
    if 0 in shape:
        return like.new_empty(shape)
    return devices.bring_back(from_dlpack(request.result_dlpack(index)), like)


def _reachable_and_dense(tensor: torch.Tensor) -> torch.Tensor:
    if not isinstance(tensor, torch.Tensor):
        raise TypeError(f"expected a torch.Tensor, not {type(tensor).__name__}")
    if tensor.layout != torch.strided:
        raise ValueError(
            f"a tensor with layout {tensor.layout} is not supported here: "
            "use sparse_allreduce_async(), or to_dense()"
        )
    if tensor.is_cuda and tensor.is_contiguous() and not (tensor.is_conj() or tensor.is_neg()):
        return tensor
    return devices.within_reach(tensor.detach()).resolve_conj().resolve_neg().contiguous()


def _export(tensors: Sequence[torch.Tensor]) -> tuple[object, ...]:
    try:
        return tuple(map(to_dlpack, tensors))
    except (BufferError, RuntimeError) as error:
        types = ", ".join(sorted({str(tensor.dtype) for tensor in tensors}))
        raise ValueError(f"cannot send a tensor of type {types}: {error}") from None
