"""The custom calls of python/xla/xla_handler.h, as one primitive."""

import ctypes
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
from jax.extend.core import Primitive
from jax.interpreters import mlir

from hvdrun import _core
from hvdrun.common import xla
from hvdrun.jax._internals import EFFECT, TokenSet, abstract_token

_PLATFORMS = {"CPU": "cpu", "CUDA": "CUDA", "ROCm": "ROCM"}  # JAX's names for our devices.
_HANDLER = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)
_RUN_TARGET = "hvdrun_run"
_TICKET = jax.core.ShapedArray((), "int32")


def register_target(target: str, find_handler: Any) -> None:
    """`find_handler` is a C function that returns the target's handler for a kind of device."""
    find_handler.restype = _HANDLER
    for device, platform in _PLATFORMS.items():
        handler = find_handler(_core.DEVICES[device])
        jax.ffi.register_ffi_target(target, jax.ffi.pycapsule(handler), platform)


_library = ctypes.CDLL(xla.library_path("xla"))
register_target(xla.START_TARGET, _library.hvdrun_xla_start_handler)
register_target(xla.DONE_TARGET, _library.hvdrun_xla_done_handler)
_library.hvdrun_xla_run_handler.restype = _HANDLER
jax.ffi.register_ffi_target(
    _RUN_TARGET, jax.ffi.pycapsule(_library.hvdrun_xla_run_handler()), "cpu"
)

_primitive = Primitive("hvdrun_custom_calls")
_primitive.multiple_results = True


class Part(NamedTuple):
    """One pair of start and done custom calls."""

    spec: str
    tensors: tuple[int, ...]  # Which of the inputs it takes.
    keeps_shape: bool


def run(
    parts: Sequence[Part],
    inputs: Sequence[Any],
    shapes: Sequence[tuple[int, ...]],
    counts: Sequence[Any],
) -> list[Any]:
    """Starts all parts, and then awaits them. For use while lowering.

    Returns results of these shapes, followed by any counts. Counts need a single part.
    """
    return list(_primitive.bind(*inputs, *counts, parts=tuple(parts), shapes=tuple(shapes)))


def _results(*operands: Any, parts: Any, shapes: tuple[tuple[int, ...], ...]) -> tuple[Any, Any]:
    results = [jax.core.ShapedArray(s, x.dtype) for s, x in zip(shapes, operands, strict=False)]
    return [*results, *operands[len(shapes) :]], {EFFECT}


def _lower(
    ctx: Any, *operands: Any, parts: Sequence[Part], shapes: Sequence[Any], on_cpu: bool = False
) -> list[Any]:
    token = ctx.tokens_in.get(EFFECT)
    counts = tuple(range(len(shapes), len(operands)))

    def call(target: str, spec: str, values: Any, types: Any, results: Any, aliases: Any) -> Any:
        nonlocal token
        rule = jax.ffi.ffi_lowering(target, has_side_effect=True, operand_output_aliases=aliases)
        own = ctx.replace(avals_in=[abstract_token, *types], avals_out=[abstract_token, *results])
        token, *outputs = rule(own, token, *values, spec=spec)
        return outputs

    # On the CPU the last part is one call, since nothing could overlap with it.
    parts, blocking = (parts[:-1], parts[-1:]) if on_cpu else (parts, ())
    started = []
    for spec, tensors, keeps_shape in parts:
        held = () if on_cpu and keeps_shape else tensors  # The short form holds none.
        between = [_TICKET, *_pick(ctx.avals_in, held), *_pick(ctx.avals_out, held)]
        values, types = _pick(operands, tensors + counts), _pick(ctx.avals_in, tensors + counts)
        aliases = {1 + i: 2 + i for i in range(len(held))}
        values = call(xla.START_TARGET, spec, values, types, between, aliases)
        started.append((values, between, len(held)))

    results: dict[int, Any] = {}
    for spec, tensors, _ in blocking:
        values, types = _pick(operands, tensors + counts), _pick(ctx.avals_in, tensors + counts)
        outputs = call(_RUN_TARGET, spec, values, types, _pick(ctx.avals_out, tensors + counts), {})
        results.update(zip(tensors + counts, outputs, strict=True))
    for (spec, tensors, _), (values, between, held_count) in zip(parts, started, strict=True):
        aliases = {2 + held_count + i: 1 + i for i in range(held_count)}
        types = _pick(ctx.avals_out, tensors + counts)
        outputs = call(xla.DONE_TARGET, spec, values, between, types, aliases)
        results.update(zip(tensors + counts, outputs, strict=True))
    ctx.set_tokens_out(TokenSet({EFFECT: token}))
    return _pick(results, range(len(operands)))


def _pick(items: Any, indices: Sequence[int]) -> list[Any]:
    return [items[i] for i in indices]


_primitive.def_effectful_abstract_eval(_results)
mlir.register_lowering(_primitive, _lower)
mlir.register_lowering(_primitive, functools.partial(_lower, on_cpu=True), "cpu")
