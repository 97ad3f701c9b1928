"""What lets the collectives run under torch.compile.

Allreduce and broadcast become one custom operator in the graph. It has an ordered effect, or a
compiler could drop or move a call on some ranks only. Every other call, and these too where PyTorch
has no such effects, ends the graph and runs eagerly.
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


def _define_operator() -> Any:
    if not hasattr(torch.library, "EffectType"):
        return None
    operator = torch.library.custom_op(
        "hvdrun::collective",
        _collective,
        mutates_args=(),
        schema="(Tensor[] tensors, int kind, str? name, int? process_set_id, int reduction, "
        "float prescale, float postscale, int peer) -> Tensor[]",
    )
    operator.register_fake(_result_shapes)
    operator.register_effect(torch.library.EffectType.ORDERED)
    return operator


_operator = _define_operator()


def fits_in_graph(operation: Operation) -> bool:
    return _operator is not None and operation.kind in (ALLREDUCE, BROADCAST)


def run(operation: Operation, tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    """transfer.run, or the operator that stands for it while a graph is traced."""
    if is_compiling():
        return list(torch.ops.hvdrun.collective(list(tensors), *operation[:_FIELDS_IN_SCHEMA]))
    return transfer.run(operation, tensors)
