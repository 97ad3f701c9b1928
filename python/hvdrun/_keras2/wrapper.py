"""The methods of a distributed optimizer of Keras 2, new or legacy.

As in Horovod, gradients are reduced as they are computed, so that a script clips the result. Those
that come from elsewhere are reduced when they are applied. A loss scaler has no distribution of its
own: it uses that of the optimizer inside it, whose scaled gradients survive compression.
"""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any

import tensorflow as tf

from hvdrun._keras2 import fit as fit  # It hooks into Model.fit.
from hvdrun._keras2 import internals, sessions
from hvdrun._keras2 import saving as saving  # It hooks into Model.save.
from hvdrun._keras2.internals import unconverted
from hvdrun.common import train_step
from hvdrun.common.operation import Adasum
from hvdrun.keras import _backend, _wrapper
from hvdrun.keras._distribution import Distribution, own_distribution
from hvdrun.tensorflow import _reduced_before

_Pairs = list[tuple[Any, Any]]


class _Thread(threading.local):
    #: `minimize` hides the gradients from the script, so several passes can share one reduction.
    is_minimizing = False
    #: Set while a method computes gradients by calling another.
    is_computing = False


_thread = _Thread()


@contextlib.contextmanager
def _setting(flag: str) -> Iterator[None]:
    outer = getattr(_thread, flag)
    setattr(_thread, flag, True)
    try:
        yield
    finally:
        setattr(_thread, flag, outer)


def members_for(base: Any) -> dict[str, Any]:
    """What the distributed subclass of `base` overrides."""
    members = {
        "apply_gradients": _reducing_apply(base.apply_gradients),
        "minimize": _minimizing(base.minimize),
        "_agg_helper": property(_pass_counter),
    }
    for name in ("compute_gradients", "_compute_gradients"):
        if hasattr(base, name):
            members[name] = _reducing_compute(getattr(base, name))
    if hasattr(base, "get_gradients"):
        members["get_gradients"] = _reducing_get(base.get_gradients)
    return members | missing_from(base)


def missing_from(base: Any) -> dict[str, Any]:
    """Horovod gives both kinds of optimizer both names for computing gradients."""

    def public(self: Any, loss: Any, var_list: Any, tape: Any = None) -> Any:
        return self._compute_gradients(loss, var_list=var_list, tape=tape)

    def private(
        self: Any, loss: Any, var_list: Any, grad_loss: Any = None, tape: Any = None
    ) -> Any:
        if grad_loss is not None:
            raise ValueError("only a legacy optimizer takes grad_loss")
        return self.compute_gradients(loss, var_list, tape=tape)

    both = {"compute_gradients": public, "_compute_gradients": private}
    return {name: unconverted(each) for name, each in both.items() if not hasattr(base, name)}


def _pass_counter(optimizer: Any) -> Any:
    """Horovod's tests read the passes of the present step from `_agg_helper.counter`."""
    distribution = own_distribution(optimizer)
    if distribution is None or distribution.settings.passes == 1:
        return None
    return SimpleNamespace(counter=distribution.step.passes_made())


def _as_called(original: Callable[..., Any]) -> Any:
    """A method of the user's would have been rewritten by AutoGraph, if that is on."""
    if tf.executing_eagerly():
        return original
    autograph = tf.__internal__.autograph
    return autograph.tf_convert(original, autograph.control_status_ctx(), convert_by_default=False)


def _minimizing(original: Callable[..., Any]) -> Any:
    @unconverted
    @functools.wraps(original)
    def minimize(*args: Any, **kwargs: Any) -> Any:
        with _setting("is_minimizing"):
            return _as_called(original)(*args, **kwargs)

    return minimize


def _reducing_compute(original: Callable[..., Any]) -> Any:
    @unconverted
    @functools.wraps(original)
    def compute_gradients(self: Any, *args: Any, **kwargs: Any) -> _Pairs:
        with _setting("is_computing"):
            pairs = list(_as_called(original)(self, *args, **kwargs))
        return _reduced(self, pairs)

    return compute_gradients


def _reducing_get(original: Callable[..., Any]) -> Any:
    @unconverted
    @functools.wraps(original)
    def get_gradients(self: Any, loss: Any, params: Any) -> list[Any]:
        if (distribution := own_distribution(self)) and not _thread.is_computing:
            loss = sessions.weighted(loss, distribution)
        with _setting("is_computing"):
            grads = _as_called(original)(self, loss, params)
        pairs = list(zip(grads, tf.nest.flatten(params), strict=True))
        return [grad for grad, _ in _reduced(self, pairs)[: len(pairs)]]

    return get_gradients


@_backend.plain
def _reduced(optimizer: Any, pairs: _Pairs) -> _Pairs:
    """The pairs in their order, followed by those that only other ranks have listed."""
    distribution = _wrapper.distribution_for(optimizer)
    if distribution is None or _thread.is_computing or not pairs:
        return pairs
    settings = distribution.settings
    if settings.op == Adasum or (settings.passes > 1 and _thread.is_minimizing):
        return pairs
    grads, variables = map(list, zip(*pairs, strict=True))
    found: dict[int, tuple[Any, Any]] = {}

    def collect(reduced: list[Any], owners: list[Any]) -> None:
        _reduced_before.mark(reduced, owners)
        found.update({id(v): (grad, v) for grad, v in zip(reduced, owners, strict=True)})

    with distribution.step.computing():
        distribution.reduce(optimizer, grads, variables, collect)
    if batch := train_step.current():
        batch.weighted.update(found)
    listed = set(map(id, variables))
    return [found[id(v)] for v in variables] + [found[key] for key in found if key not in listed]


def _reducing_apply(original: Callable[..., Any]) -> Any:
    @unconverted
    @functools.wraps(original)
    def apply_gradients(self: Any, grads_and_vars: Any, *args: Any, **kwargs: Any) -> Any:
        pairs, apply = list(grads_and_vars), _as_called(original)
        distribution = _wrapper.distribution_for(self)
        if distribution is None or not pairs:
            return apply(self, pairs, *args, **kwargs)
        return _apply(distribution, self, pairs, lambda own: apply(self, own, *args, **kwargs))

    return apply_gradients


@_backend.plain
def _apply(
    distribution: Distribution, optimizer: Any, pairs: _Pairs, apply: Callable[[_Pairs], Any]
) -> Any:
    grads, variables = map(list, zip(*pairs, strict=True))
    settings = distribution.settings
    is_one_op = settings.passes == 1 and settings.op != Adasum
    if not is_one_op and not tf.compat.v1.executing_eagerly_outside_functions():
        raise ValueError(
            "in a session, a Keras optimizer takes no backward_passes_per_step and no op=Adasum\n"
            "  Leave eager execution on, or wrap a tf.compat.v1.train.Optimizer."
        )
    internals.build(optimizer, variables)
    internals.align_counter(optimizer)
    results = []

    def apply_once(ready: list[Any], owners: list[Any]) -> None:
        results.append(apply(list(zip(ready, owners, strict=True))))

    _wrapper.reduce_and_apply(distribution, optimizer, grads, variables, apply_once)
    # With several passes, the result belongs to a branch of the graph.
    return results[0] if is_one_op else optimizer.iterations


def _keeping_marks(original: Callable[..., Any]) -> Any:
    """Copies the "reduced" marks to the unscaled gradients, so that they are not sent again."""

    @_backend.plain
    @functools.wraps(original)
    def get_unscaled_gradients(self: Any, grads: Any) -> Any:
        grads = list(grads)
        unscaled = original(self, grads)
        for before, after in zip(grads, unscaled, strict=True):
            _reduced_before.copy_mark(before, after)
        return unscaled

    return get_unscaled_gradients


for _scaler in internals.LOSS_SCALERS:
    _scaler.apply_gradients = _reducing_apply(_scaler.apply_gradients)
    _scaler.minimize = _minimizing(_scaler.minimize)
    _scaler.get_unscaled_gradients = _keeping_marks(_scaler.get_unscaled_gradients)
internals.filter_finite_checks(functools.partial(_wrapper.agree_on_finite, None))
