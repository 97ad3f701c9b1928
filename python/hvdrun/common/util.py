"""The public helpers of Horovod's module of this name.

Questions about the installation are answered in a child process, so that asking loads no library
and takes no GPU. With `verbose`, the answer and the child's errors are printed.
"""

import functools
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

_RUNTIME = "hvdrun.common.basics"
_HAS_GPU = {
    "torch": "sys.modules['torch'].cuda.is_available()",
    "tensorflow": "len(sys.modules['tensorflow'].config.list_physical_devices('GPU'))",
    "jax": "sys.modules['jax'].default_backend() == 'gpu'",
}
# A framework may print to stdout, so the answer goes to a copy of it that is made first.
_CHILD = """
import importlib, os, sys
name, question, *sys.path = sys.argv[1:]
answer = os.dup(1)
os.dup2(2, 1)
module = importlib.import_module(name)
os.write(answer, b"%d" % eval(question))
"""


def extension_available(ext_base_name: str, verbose: bool = False) -> bool:
    """Whether the module for a framework, such as "torch" or "tensorflow", can be imported."""
    module = f"hvdrun.{ext_base_name}"
    answer = sys.modules.get(module) is not None or bool(_ask_child(module, "True", verbose))
    _say(f"{module} can be imported", answer, verbose)
    return answer


@functools.cache
def gpu_available(ext_base_name: str, verbose: bool = False) -> bool:
    """Whether that module can be imported, and its framework sees a GPU."""
    question = _HAS_GPU.get(ext_base_name)
    answer = question is not None and bool(_ask_child(f"hvdrun.{ext_base_name}", question, verbose))
    _say(f"hvdrun.{ext_base_name} has a GPU", answer, verbose)
    return answer


@functools.cache
def gloo_built(verbose: bool = False) -> bool:
    return bool(_ask_built("gloo_built", [_RUNTIME], verbose))


@functools.cache
def mpi_built(verbose: bool = False) -> bool:
    return bool(_ask_built("mpi_built", [_RUNTIME], verbose))


@functools.cache
def nccl_built(verbose: bool = False) -> int:
    """The version code of NCCL or RCCL, or 0. PyTorch may bring a copy of its own."""
    return _ask_built("nccl_built", ["hvdrun.torch", _RUNTIME], verbose)


def split_list(l: Sequence[Any], n: int) -> list[Any]:  # noqa: E741 (Horovod's name)
    """Cuts `l` into `n` slices, in order. The first slices get any leftover elements."""
    if n < 1:
        raise ValueError(f"cannot split a list into {n} parts")
    parts, start = [], 0
    for remaining in range(n, 0, -1):
        end = start - (start - len(l)) // remaining
        parts.append(l[start:end])
        start = end
    return parts


def is_version_greater_equal_than(ver: str, target: str) -> bool:
    """Compares as pip does, so 2.6.0rc1 comes before 2.6.0. `target` must have three parts."""
    from packaging.version import Version

    if not isinstance(ver, str) or not isinstance(target, str):
        raise ValueError(f"versions must be strings, not {ver!r} and {target!r}")
    if target.count(".") != 2:
        raise ValueError(f"the target must have the form major.minor.patch, not {target!r}")
    return Version(ver) >= Version(target)


@contextmanager
def env(**variables: str | None) -> Iterator[None]:
    """Sets environment variables for the length of a block. None leaves a variable as it is."""
    changes = {name: value for name, value in variables.items() if value is not None}
    before = {name: os.environ.get(name) for name in changes}
    os.environ.update(changes)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


def _ask_built(function: str, modules: Sequence[str], verbose: bool) -> int:
    """The first answer that is not 0."""
    answers = (_ask_child(module, f"module.{function}()", verbose) for module in modules)
    answer = next(filter(None, answers), 0)
    _say(function, answer, verbose)
    return answer


def _ask_child(module: str, question: str, verbose: bool) -> int:
    """The value of the expression `question` once `module` is imported, or 0 if that fails."""
    child = subprocess.run(
        [sys.executable, "-c", _CHILD, module, question, *map(str, sys.path)],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=None if verbose else subprocess.DEVNULL,
        env=os.environ | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"},
        check=False,
    )
    return int(child.stdout or 0)


def _say(question: str, answer: object, verbose: bool) -> None:
    if verbose:
        print(f"{question}: {answer}")
