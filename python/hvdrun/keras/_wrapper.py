"""Makes a Keras optimizer distributed, by giving it a subclass of its class."""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import keras

from hvdrun.common.operation import Adasum, Min
from hvdrun.keras import _adasum, _backend, _internals, _saved_settings
from hvdrun.keras import _fit as _fit  # It hooks into Model.fit.
from hvdrun.keras import _losses as _losses  # It hooks into Keras's losses.
from hvdrun.keras._distribution import Distribution, attach, distributions_in, own_distribution
from hvdrun.keras._settings import Settings

_LossScaleOptimizer = keras.optimizers.LossScaleOptimizer


def distribute(optimizer: Any, settings: Settings, local_variables: Iterable[Any] = ()) -> Any:
    """Changes `optimizer` in place, and replaces the settings of one that is distributed already.

    One that is distributed and has no state yet is copied first, because a program may use it as
    the template for several optimizers.
    """
    if not isinstance(optimizer, keras.optimizers.Optimizer):
        raise ValueError(f"expected an optimizer of Keras 3, not {optimizer!r}")
    if settings.op == Adasum:
        _adasum.check_optimizer(optimizer)
    earlier = [variable for each in distributions_in(optimizer) for variable in each.local]
    if own_distribution(optimizer) is not None and not optimizer.built:
        optimizer = _internals.unbuilt_copy(optimizer)
    distribution = Distribution(optimizer, settings)
    distribution.add_local([*earlier, *local_variables])
    base = vars(type(optimizer)).get("hvdrun_base", type(optimizer))
    optimizer.__class__ = _subclass(base, settings)
    attach(optimizer, distribution)
    return optimizer


def _subclass(base: Any, settings: Settings) -> Any:
    def register_local_var(self: Any, var: Any) -> None:
        """Leaves the gradient of `var` unreduced."""
        distributions_in(self)[0].add_local([var])

    def save_assets(self: Any, dir_path: str) -> None:
        if hasattr(base, "save_assets"):
            base.save_assets(self, dir_path)
        _saved_settings.write(settings, dir_path)

    def deep_copy(self: Any, memo: Any) -> Any:
        """Keras copies an optimizer by saving it, which would drop the subclass."""
        make, arguments = base.__reduce__(self)
        return distribute(make(*arguments), settings)

    members = {
        # With its base's name and module, a saved model also loads without hvdrun.
        "__module__": base.__module__,
        "hvdrun_base": base,
        "hvdrun_settings": staticmethod(lambda: settings),
        "apply": _reducing_apply(base.apply),
        "register_local_var": register_local_var,
        "save_assets": save_assets,
        "__deepcopy__": deep_copy,
    }
    return type(base.__name__, (base,), members)


class _Thread(threading.local):
    #: The distribution whose reduced gradients are being applied. No optimizer reduces them again.
    applying: Distribution | None = None


_thread = _Thread()


@contextlib.contextmanager
def _applying(distribution: Distribution) -> Iterator[None]:
    _thread.applying = distribution
    try:
        yield
    finally:
        _thread.applying = None


def _distribution_for(optimizer: Any) -> Distribution | None:
    """A loss scaler reduces for the optimizer inside it, before it looks for an overflow."""
    if _thread.applying is not None:
        return None
    own = own_distribution(optimizer)
    if own is None and isinstance(optimizer, _LossScaleOptimizer):
        return own_distribution(optimizer.inner_optimizer)
    return own


def _reducing_apply(original: Callable[..., None]) -> Any:
    @_backend.plain
    @_backend.outside_graphs
    @functools.wraps(original)
    def apply(self: Any, grads: Sequence[Any], trainable_variables: Any = None) -> None:
        distribution = _distribution_for(self)
        if distribution is None:
            original(self, grads, trainable_variables)
            return
        is_listed = trainable_variables is not None
        grads = list(grads)
        variables = list(trainable_variables) if is_listed else _internals.built_variables(self)
        if len(variables) != len(grads) or not (grads or self.built):
            if is_listed and grads:
                raise ValueError(f"there are {len(grads)} gradients for {len(variables)} variables")
            original(self, grads, trainable_variables)  # It explains the mistake.
            return
        if not self.built:
            with keras.name_scope(self.name):
                self.build(variables)
            self.built = True

        def apply_once(ready: list[Any], owners: list[Any]) -> None:
            with _applying(distribution):
                original(self, ready, owners)

        is_stateless = _internals.is_stateless()
        if distribution.settings.op == Adasum:
            before = [keras.ops.copy(variable) for variable in variables]
            apply_once(grads, variables)
            _adasum.merge_updates(distribution, self, grads, variables, before, is_stateless)
        else:
            distribution.reduce(self, grads, variables, apply_once, is_stateless)

    return apply


def _reducing_stateless_apply(original: Callable[..., Any]) -> Any:
    """Unlike other optimizers, a LossScaleOptimizer does not go through `apply` here."""

    @_backend.outside_graphs
    @functools.wraps(original)
    def stateless_apply(
        self: Any, optimizer_variables: Any, grads: Sequence[Any], trainable_variables: Any
    ) -> Any:
        distribution, variables = _distribution_for(self), _internals.built_variables(self)
        if distribution is None or not len(variables) == len(grads) == len(trainable_variables) > 0:
            return original(self, optimizer_variables, grads, trainable_variables)
        if distribution.settings.op == Adasum:
            with _applying(distribution):
                values, state = original(self, optimizer_variables, grads, trainable_variables)
            with keras.StatelessScope(list(zip(variables, values, strict=True))) as scope:
                _adasum.merge_updates(
                    distribution, self, grads, variables, trainable_variables, True
                )
            return [scope.get_current_value(variable) for variable in variables], state
        reduced: list[Any] = []
        with keras.StatelessScope(list(zip(variables, trainable_variables, strict=True))):
            distribution.reduce(self, grads, variables, lambda own, _: reduced.extend(own), True)
        with _applying(distribution):
            return original(self, optimizer_variables, reduced, trainable_variables)

    return stateless_apply


@_backend.plain
def _agree_on_finite(scaling: Any, is_finite: Any) -> Any:
    """Loss scaling skips the inner optimizer after an overflow: all ranks must, or none.

    The gradients of local layers can still differ. A rank without any votes too, since another may
    have some.
    """
    distributions = [_thread.applying] if _thread.applying else distributions_in(scaling)
    process_set = distributions[0].settings.process_set if distributions else None
    if process_set is None or process_set.included() is False:
        return is_finite
    return _backend.hvd.allreduce(is_finite, op=Min, process_set=process_set)


_LossScaleOptimizer.apply = _reducing_apply(_LossScaleOptimizer.apply)
_LossScaleOptimizer.stateless_apply = _reducing_stateless_apply(_LossScaleOptimizer.stateless_apply)
_internals.filter_finite_checks(_agree_on_finite)
