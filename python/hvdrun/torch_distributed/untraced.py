"""Keeps torch.compile out of the back end.

After a graph break, the compiler tries to trace each Python function that runs, even one that
PyTorch's C++ code calls. torch.compiler.disable would prevent that too, but it imports the
compiler, which takes seconds, and slows down every call.
"""

import inspect
from typing import TypeVar

from torch._C._dynamo import eval_frame

_T = TypeVar("_T")
_SKIP = eval_frame._FrameAction.SKIP


def untraced(target: _T) -> _T:
    """For a function, or all methods of a class. It covers whatever they call."""
    members = vars(target).values() if inspect.isclass(target) else [target]
    for function in filter(inspect.isfunction, members):
        strategy = eval_frame._FrameExecStrategy(_SKIP, _SKIP)
        eval_frame.set_code_exec_strategy(function.__code__, strategy)
    return target
