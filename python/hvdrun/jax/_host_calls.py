"""Counters and Python calls that work eagerly and in compiled code: python/host_calls.

Both run in program order with the collectives.
"""

import ctypes
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import batching, mlir

from hvdrun.common import xla
from hvdrun.common.exceptions import HorovodInternalError
from hvdrun.jax._custom_calls import register_target
from hvdrun.jax._internals import EFFECT, TokenSet, abstract_token, finish_dispatched

_COUNT_TARGET, _CALL_TARGET, _WAIT_TARGET = "hvdrun_count", "hvdrun_call_python", "hvdrun_wait"
_SCALAR = jax.core.ShapedArray((), np.int32)

_library = ctypes.CDLL(xla.library_path("host_calls"))
register_target(_COUNT_TARGET, _library.hvdrun_count_handler)
register_target(_CALL_TARGET, _library.hvdrun_call_python_handler)
register_target(_WAIT_TARGET, _library.hvdrun_wait_handler)

_counter_ids = itertools.count()
# Compiled code knows a function by its position here, and may call it until the process ends.
_compiled_functions: list[Callable[..., None]] = []
_positions: dict[Callable[..., None], int] = {}


class Counter:
    """Counts executions rather than traces. The count is kept outside the program's state."""

    def __init__(self) -> None:
        self._id = next(_counter_ids)

    def __reduce__(self) -> tuple[Any, ...]:
        return Counter, ()  # In another process, the id may be that of another counter.

    def next(self) -> Any:
        """An int32 scalar: 1 the first time, then 2, and so on."""
        return _count.bind(id=self._id)


def may_hold(condition: Any) -> bool:
    """False only if `condition` is concrete and false. A traced condition may still hold."""
    return isinstance(condition, jax.core.Tracer) or bool(condition)


def call_if(
    condition: Any,
    function: Callable[..., None],
    words: Callable[[], Any] = lambda: np.zeros(1, np.int32),
) -> Any:
    """If `condition` holds, computes the int32 vector `words()` and gives it to `function`.

    Under `vmap` there is one call, if the condition holds for any member. `function` gets a NumPy
    matrix with a row for each member, or else one row. It must not use JAX. Equal functions share a
    registration, so avoid a new closure for each trace.

    Returns true, as a value that compiled code has only after the call.
    """

    def call() -> Any:
        return _call.bind(words()[None], function=function) == 1

    if isinstance(condition, jax.core.Tracer):
        condition = _in_any_member.bind(condition)  # Under `vmap` alone, it is now concrete.
    if isinstance(condition, jax.core.Tracer):
        return jax.lax.cond(condition, call, lambda: True)
    return call() if condition else True


@jax.custom_jvp
def wait_for(called: Any, arrays: list[Any]) -> list[Any]:
    """The same arrays, which compiled code has only after the `call_if` that returned `called`."""
    types = [jax.ShapeDtypeStruct(array.shape, array.dtype) for array in arrays]
    aliases = {1 + i: i for i in range(len(arrays))}
    call = jax.ffi.ffi_call(
        _WAIT_TARGET, types, vmap_method="broadcast_all", input_output_aliases=aliases
    )
    return list(call(called, *arrays))


wait_for.defjvp(lambda primals, tangents: (wait_for(*primals), tangents[1]))


def to_words(floats: Any) -> Any:
    """The bits of float32 numbers, for a function that takes them back with `view`."""
    return jax.lax.bitcast_convert_type(jnp.ravel(floats), jnp.int32)


def _count_eagerly(*, id: int) -> np.int32:
    finish_dispatched()
    return np.int32(_library.hvdrun_next_count(ctypes.c_int64(id)))


def _call_eagerly(rows: Any, *, function: Callable[..., None]) -> np.int32:
    finish_dispatched()
    function(np.asarray(rows))
    return np.int32(1)


def _call_for_a_batch(operands: Sequence[Any], axes: Sequence[Any], *, function: Any) -> Any:
    rows = operands[0] if axes[0] is None else jnp.moveaxis(operands[0], axes[0], 0)
    return _call.bind(rows.reshape(-1, rows.shape[-1]), function=function), None


def _lower(ctx: Any, target: str, operands: Sequence[Any], id: int) -> list[Any]:
    rule = jax.ffi.ffi_lowering(target, has_side_effect=True)
    types_in, types_out = [abstract_token, *ctx.avals_in], [abstract_token, *ctx.avals_out]
    own = ctx.replace(avals_in=types_in, avals_out=types_out)
    token, *results = rule(own, ctx.tokens_in.get(EFFECT), *operands, id=str(id))
    ctx.set_tokens_out(TokenSet({EFFECT: token}))
    return results


def _lower_call(ctx: Any, rows: Any, *, function: Callable[..., None]) -> list[Any]:
    if function not in _positions:
        _compiled_functions.append(function)
        _positions[function] = _compiled_functions.index(function)
    return _lower(ctx, _CALL_TARGET, [rows], _positions[function])


_Size = ctypes.c_size_t
_Words = ctypes.POINTER(ctypes.c_int32)


@ctypes.CFUNCTYPE(None, ctypes.c_int64, _Words, _Size, _Size, ctypes.c_void_p, _Size)
def _callback(position: int, words: Any, rows: int, columns: int, error: int, room: int) -> None:
    try:
        _compiled_functions[position](np.ctypeslib.as_array(words, (rows, columns)).copy())
    except BaseException as failure:
        # An elastic job recovers only from errors that begin as the runtime's do.
        kind = "hvdrun" if isinstance(failure, HorovodInternalError) else type(failure).__name__
        text = f"{kind}: {failure}"[: room // 4].encode(errors="replace")
        ctypes.memmove(error, text, len(text))


_library.hvdrun_set_python_callback(_callback)

_count = Primitive("hvdrun_count")
_count.def_impl(_count_eagerly)
_count.def_effectful_abstract_eval(lambda id: (_SCALAR, {EFFECT}))
mlir.register_lowering(_count, lambda ctx, id: _lower(ctx, _COUNT_TARGET, [], id))

_call = Primitive("hvdrun_call_python")
_call.def_impl(_call_eagerly)
_call.def_effectful_abstract_eval(lambda rows, function: (_SCALAR, {EFFECT}))
mlir.register_lowering(_call, _lower_call)
batching.primitive_batchers[_call] = _call_for_a_batch

# `vmap` runs both branches of a `cond` whose condition it maps, so it must be given one condition.
_in_any_member = Primitive("hvdrun_in_any_member")
_in_any_member.def_impl(lambda condition: condition)
_in_any_member.def_abstract_eval(lambda condition: condition)
mlir.register_lowering(_in_any_member, lambda ctx, condition: [condition])
batching.primitive_batchers[_in_any_member] = lambda operands, axes: (
    _in_any_member.bind(operands[0].any()),
    None,
)
