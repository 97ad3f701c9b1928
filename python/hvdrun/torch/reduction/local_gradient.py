"""Gradients that are still being accumulated on this rank, and are reduced when they are used.

With `backward_passes_per_step`, an epoch's last step may come after fewer passes. Nothing announces
that but the script's first use of a gradient, such as clipping it, which must see the reduced one.
"""

import sys
from collections.abc import Callable
from typing import Any

import torch

from hvdrun.torch.compiling import eager, is_compiling

_listeners: list[Callable[[], None]] = []


class LocalGradient(torch.Tensor):
    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        # The compiler itself reads the shapes of gradients whenever it traces a module, on any one
        # rank. A use in the code that it traces is the script's.
        if torch.compiler.is_dynamo_compiling() or not (is_compiling() or _is_moving_a_module()):
            _notify()
        with torch._C.DisableTorchFunctionSubclass():
            return func(*args, **(kwargs or {}))


def _is_moving_a_module() -> bool:
    """One rank may call `model.cpu()` to save it. That converts gradients without using them."""
    caller = sys._getframe(2)
    code = torch.nn.Module._apply.__code__
    return caller.f_code is code or (caller.f_back is not None and caller.f_back.f_code is code)


@eager
def _notify() -> None:
    for listener in _listeners:
        listener()


def on_use(listener: Callable[[], None]) -> None:
    """Has `listener` called before any function sees a watched gradient."""
    _listeners.append(listener)


def watch(grad: torch.Tensor | None) -> None:
    if type(grad) is torch.Tensor:
        grad.__class__ = LocalGradient


def unwatch(grad: torch.Tensor | None) -> None:
    if type(grad) is LocalGradient:
        grad.__class__ = torch.Tensor
