"""What lets the collectives run under torch.compile.

Allreduce and broadcast become one custom operator in the graph. It has an ordered effect, or a
compiler could drop or move a call on some ranks only. Every other call, and these too where PyTorch
has no such effects, ends the graph and runs eagerly.

A collective on a GPU must also stay out of CUDA graphs. Inductor looks for the tag that says so
only on operators without an effect. So there the tagged operator has none, and is held in place by
two that do: it takes a token from the one before it, and gives a token to the one after it.
"""

import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

import torch

from hvdrun.common.operation import ALLREDUCE, BROADCAST, Operation
from hvdrun.torch import transfer

F = TypeVar("F", bound=Callable[..., Any])
_FIELDS_IN_SCHEMA = Operation._fields.index("peer") + 1

is_compiling: Callable[[], bool] = (
    getattr(torch.compiler, "is_compiling", None) or torch._utils.is_compiling
)


def in_compiled_autograd() -> bool:
    """For use in a hook. Older versions have no flag, and run the hooks outside the engine."""
    module = sys.modules.get("torch._dynamo.compiled_autograd")
    is_flagged = getattr(module, "in_compiled_autograd_region", False)
    return bool(is_flagged or torch._C._current_graph_task_id() < 0)


def eager(function: F) -> F:
    """Keeps `function` out of compiled graphs. Unlike torch.compiler.disable, it costs next to
    nothing per call, and does not import the compiler, which takes seconds."""

    def call(*args: Any) -> Any:
        if is_compiling():
            return torch.compiler.disable(function)(*args)
        return function(*args)

    # The compiler limits the variants of one code object, and past that would trace `function`.
    call.__code__ = call.__code__.replace(co_name=function.__name__)
    return cast(F, functools.wraps(function)(call))


def _collective(tensors: list[torch.Tensor], *fields: Any) -> list[torch.Tensor]:
    return transfer.run(Operation(*fields), tensors)


def _result_shapes(tensors: list[torch.Tensor], *fields: Any) -> list[torch.Tensor]:
    return [tensor.new_empty(tensor.shape) for tensor in tensors]


def _token(after: torch.Tensor | None = None) -> torch.Tensor:
    # On the CPU, so that Inductor leaves the operators that take or give it out of CUDA graphs too.
    return torch.empty(1, dtype=torch.uint8, device="cpu")


def _with_tokens(function: Callable[..., list[torch.Tensor]]) -> Callable[..., list[torch.Tensor]]:
    return lambda tensors, token, *fields: [*function(tensors, *fields), _token()]


def _define(name: str, schema: str, real: Any, fake: Any, **options: Any) -> Any:
    operator = torch.library.custom_op(name, real, mutates_args=(), schema=schema, **options)
    operator.register_fake(fake)
    return operator


def _define_operators() -> list[Any]:
    if not hasattr(torch.library, "EffectType") or not hasattr(torch.Tag, "cudagraph_unsafe"):
        return []
    fields = (
        "int kind, str? name, int? process_set_id, int reduction, float prescale, float postscale, "
        "int peer) -> Tensor[]"
    )
    ordered = [
        _define("hvdrun::collective", f"(Tensor[] tensors, {fields}", _collective, _result_shapes),
        _define("hvdrun::order", "(Tensor? after) -> Tensor", _token, _token),
    ]
    for operator in ordered:
        operator.register_effect(torch.library.EffectType.ORDERED)
    on_gpu = _define(
        "hvdrun::gpu_collective",
        f"(Tensor[] tensors, Tensor token, {fields}",
        _with_tokens(_collective),
        _with_tokens(_result_shapes),
        tags=[torch.Tag.cudagraph_unsafe],
    )
    return [*ordered, on_gpu]


_operators = _define_operators()
_HAS_OPERATORS = bool(_operators)


def fits_in_graph(operation: Operation) -> bool:
    return _HAS_OPERATORS and operation.kind in (ALLREDUCE, BROADCAST)


def _are_on_cpu(tensors: Sequence[torch.Tensor]) -> bool:
    return all(tensor.is_cpu for tensor in tensors)


def run(operation: Operation, tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    """transfer.run, or the operator that stands for it while a graph is traced."""
    if not is_compiling():
        return transfer.run(operation, tensors)
    operators, fields = torch.ops.hvdrun, operation[:_FIELDS_IN_SCHEMA]
    if _are_on_cpu(tensors):
        return list(operators.collective(list(tensors), *fields))
    *results, token = operators.gpu_collective(list(tensors), operators.order(None), *fields)
    operators.order(token)
    return results
