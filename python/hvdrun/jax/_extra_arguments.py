"""Reduces the extra arguments of Optax's `update` to their values for the whole job's batch."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from hvdrun.common.operation import Average, Max, Sum
from hvdrun.common.process_sets import ProcessSet
from hvdrun.jax import _drift, _host_calls
from hvdrun.jax._reducer import Reducer
from hvdrun.jax.collectives import allreduce

_LOSSES = ("value", "loss")
_LOSS_FUNCTIONS = ("value_fn", "obj_fn")
_OF_THE_LOSS = (*_LOSSES, *_LOSS_FUNCTIONS, "grad", "grad_fn")
# Different CPUs may compute the same schedule with different last bits.
_TOLERANCE = 1e-5


def accepted_by(function: Callable[..., Any], extra: dict[str, Any]) -> dict[str, Any]:
    """Those of the keyword arguments that `function` takes."""
    if not extra:
        return extra
    parameters = inspect.signature(function).parameters
    if any(each.kind == each.VAR_KEYWORD for each in parameters.values()):
        return extra
    return {name: value for name, value in extra.items() if name in parameters}


def reduce_arguments(
    reducer: Reducer, extra: dict[str, Any], own_grads: Any, grads: Any, state: Any
) -> tuple[Any, dict[str, Any]]:
    """Returns the gradients and the extra arguments to pass on. `grads` is `own_grads`, reduced."""
    batch = accepted_by(extra["value_fn"], extra) if callable(extra.get("value_fn")) else {}
    result = dict(extra)
    for name, value in sorted(extra.items()):  # The order of keywords may differ between ranks.
        if value is None:
            continue
        if name not in _OF_THE_LOSS:
            if name not in batch:
                result[name] = _checked(name, value, reducer.process_set)
        elif reducer.op not in (Average, Sum):
            raise ValueError(f"the optimizer's argument {name} needs op=Average or op=Sum")
        elif name in _LOSSES:
            result[name] = _reduce_exactly(reducer, jax.tree.map(_as_inexact, value))
        elif name in _LOSS_FUNCTIONS:
            result[name] = _whole_loss(reducer, value)
        elif name == "grad_fn":
            result[name] = _followed_by(value, reducer.reduce)
        elif _has_same_leaves(value, own_grads):
            result[name] = grads
        else:
            result[name] = reducer.reduce_by_leaf(value, False)[0]

    # optax.value_and_grad_from_state hands back what the line search has already summed.
    if reducer.op == Sum and (search := _line_search_state(state)) is not None:
        keep = functools.partial(_own_if_stored, reducer.process_set)
        grads = keep(own_grads, search.grad, grads)
        for name in ("value", "grad"):
            if extra.get(name) is not None:
                result[name] = keep(extra[name], getattr(search, name), result[name])
    return grads, result


def _as_inexact(number: Any) -> jax.Array:
    return jnp.asarray(number, jnp.result_type(number, float))


def _reduce_exactly(reducer: Reducer, tree: Any) -> Any:
    """Without compression: a line search compares losses that differ in their last digits."""
    return allreduce(tree, op=reducer.op, process_set=reducer.process_set)


def _has_same_leaves(tree: Any, other: Any) -> bool:
    leaves, others = jax.tree.leaves(tree), jax.tree.leaves(other)
    return list(map(id, leaves)) == list(map(id, others))


def _followed_by(function: Callable[..., Any], after: Callable[[Any], Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def both(*args: Any, **kwargs: Any) -> Any:
        return after(function(*args, **kwargs))

    return both


def _whole_loss(reducer: Reducer, own_loss: Callable[..., Any]) -> Callable[..., Any]:
    """The loss on all ranks' data, as a function of the parameters that they share.

    The derivative of a plain allreduce would give each rank only the gradient of its own loss.
    """

    @functools.wraps(own_loss)  # Optax reads the signature to choose the keywords to pass.
    def whole_loss(params: Any, *args: Any, **kwargs: Any) -> Any:
        @jax.custom_jvp
        def loss(params: Any) -> Any:
            return _reduce_exactly(reducer, own_loss(params, *args, **kwargs))

        @loss.defjvp
        def _(primals: Any, tangents: Any) -> tuple[Any, Any]:
            value, pull_back = jax.vjp(lambda p: own_loss(p, *args, **kwargs), *primals)
            value, gradient = _reduce_exactly(reducer, (value, pull_back(jnp.ones_like(value))))
            terms = jax.tree.map(lambda g, t: jnp.sum(g * t).real, gradient, tuple(tangents))
            slope = jnp.asarray(sum(jax.tree.leaves(terms)), value.dtype)
            return value, slope.reshape(value.shape)

        return loss(params)

    return whole_loss


def _line_search_state(state: Any) -> Any:
    def is_found(node: Any) -> bool:
        return {"value", "grad"} <= set(getattr(node, "_fields", ()))

    return next(filter(is_found, jax.tree.leaves(state, is_leaf=is_found)), None)


def _own_if_stored(process_set: ProcessSet, own: Any, stored: Any, reduced: Any) -> Any:
    """`own` if it equals `stored` on every rank, and else `reduced`."""
    if jax.tree.structure(own) != jax.tree.structure(stored):
        return reduced
    is_equal = jnp.array(jax.tree.leaves(jax.tree.map(jnp.array_equal, own, stored))).all()
    differing = allreduce(jnp.int32(~is_equal), op=Sum, process_set=process_set)
    return jax.tree.map(lambda mine, total: jnp.where(differing, total, mine), own, reduced)


def _checked(name: str, value: Any, process_set: ProcessSet) -> Any:
    """Returns an argument of unknown meaning, and raises if it differs between ranks. For a
    function, its results are checked."""
    if inspect.isroutine(value) or isinstance(value, functools.partial):
        return _followed_by(value, lambda result: _checked(name, result, process_set))
    numbers = [_numbers_in(leaf) for leaf in jax.tree.leaves(value)]
    fingerprints = [_drift.fingerprint(each) for each in numbers if each is not None and each.size]
    if fingerprints:
        own = jnp.nan_to_num(jnp.stack(fingerprints), nan=np.finfo(np.float32).max)
        high, negated_low = allreduce(jnp.stack([own, -own]), op=Max, process_set=process_set)
        # Column 1 is the mean magnitude.
        is_apart = high + negated_low > _TOLERANCE * high[:, 1:2]
        _host_calls.call_if(is_apart.any(), _Refusal(name))
    return value


def _numbers_in(leaf: Any) -> jax.Array | None:
    if isinstance(leaf, jax.Array) and jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key):
        return jax.random.key_data(leaf)
    if isinstance(leaf, jax.Array | int | float | complex):
        return jnp.asarray(leaf * 1.0)
    is_numpy = isinstance(leaf, np.ndarray | np.generic) and leaf.dtype.kind in "biufc"
    return jnp.asarray(leaf) if is_numpy else None


@dataclass(frozen=True)
class _Refusal:
    name: str

    def __call__(self, rows: Any) -> None:
        raise ValueError(
            f"the optimizer's argument {self.name} differs between ranks, and hvdrun does not know "
            "how to combine it. Make it the same on all ranks first, as with hvd.allreduce"
        )
