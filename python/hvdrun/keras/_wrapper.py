"""Makes the distributed subclass of a Keras optimizer's class."""

import functools
import importlib
import weakref
from collections.abc import Iterable, Sequence
from typing import Any

import keras

from hvdrun.common.operation import Min
from hvdrun.keras import _backend, _internals
from hvdrun.keras._settings import Settings

Step = importlib.import_module(f"hvdrun.keras._{_backend.NAME}_step").Step

# Kept outside the optimizers, so that Keras neither tracks nor saves any of it.
_steps: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()
_variables: weakref.WeakKeyDictionary[Any, list[Any]] = weakref.WeakKeyDictionary()


def distribute(optimizer: Any, settings: Settings, local_variables: Iterable[Any] = ()) -> Any:
    """A new optimizer with the configuration of `optimizer`, and none of its state."""
    if not isinstance(optimizer, keras.optimizers.Optimizer):
        raise ValueError(f"expected an optimizer of Keras 3, not {optimizer!r}")
    if hasattr(optimizer, "hvdrun_settings"):
        raise ValueError("this optimizer is distributed already")
    result = _subclass(type(optimizer), settings).from_config(optimizer.get_config())
    _internals.copy_settings_outside_config(optimizer, result)
    _step_of(result).add_local(local_variables)
    return result


def distribute_in_place(optimizer: Any, settings: Settings, variables: Sequence[Any]) -> None:
    """Keeps the optimizer's state. `variables` are those that it was built for."""
    if isinstance(optimizer, keras.optimizers.LossScaleOptimizer):
        optimizer = optimizer.inner_optimizer
    optimizer.__class__ = _subclass(type(optimizer), settings)
    _variables[optimizer] = list(variables)


def _step_of(optimizer: Any) -> Any:
    if optimizer not in _steps:
        _steps[optimizer] = Step(optimizer.hvdrun_settings())
    return _steps[optimizer]


def _subclass(base: Any, settings: Settings) -> Any:
    def build(self: Any, variables: Sequence[Any]) -> None:
        if not self.built:
            _variables[self] = list(variables)
        base.build(self, variables)

    def apply(self: Any, grads: Sequence[Any], trainable_variables: Any = None) -> None:
        variables = _variables.get(self) if trainable_variables is None else trainable_variables
        variables, grads = list(variables or ()), list(grads)
        if len(variables) != len(grads) or not grads:
            base.apply(self, grads, trainable_variables)  # It explains the mistake.
            return
        if not self.built:
            with keras.name_scope(self.name):
                self.build(variables)
            self.built = True

        def skip() -> None:
            if isinstance(self.iterations, keras.Variable):
                self.iterations.assign_add(1)

        _step_of(self)(grads, variables, lambda ready: base.apply(self, ready, variables), skip)

    def register_local_var(self: Any, var: Any) -> None:
        """Leaves the gradient of `var` unreduced."""
        _step_of(self).add_local([var])

    members = {
        # With its base's name and module, a saved model also loads without hvdrun.
        "__module__": base.__module__,
        "hvdrun_settings": staticmethod(lambda: settings),
        "build": functools.wraps(base.build)(build),
        "apply": _backend.plain(apply),
        "register_local_var": register_local_var,
    }
    if issubclass(base, keras.optimizers.LossScaleOptimizer):
        members["stateless_apply"] = _reducing_stateless_apply(base)
    return type(base.__name__, (base,), members)


def _reducing_stateless_apply(base: Any) -> Any:
    """Unlike other optimizers, a LossScaleOptimizer does not go through `apply` here."""

    def stateless_apply(self: Any, state: Any, grads: Sequence[Any], values: Any) -> Any:
        reduced: list[Any] = []
        _step_of(self)(list(grads), _variables[self], reduced.extend, lambda: None)
        return base.stateless_apply(self, state, reduced, values)

    return stateless_apply


@_backend.plain
def _agree_on_finite(scaling: Any, is_finite: Any) -> Any:
    """Loss scaling skips the inner optimizer after an overflow: all ranks must, or none.

    If the outer one is distributed, the gradients of local layers can still differ. A rank without
    any votes too, since another may have some.
    """
    distributed = scaling if hasattr(scaling, "hvdrun_settings") else scaling.inner_optimizer
    if not hasattr(distributed, "hvdrun_settings"):
        return is_finite
    process_set = distributed.hvdrun_settings().process_set
    if process_set.included() is False:
        return is_finite
    return _backend.hvd.allreduce(is_finite, op=Min, process_set=process_set)


_internals.filter_finite_checks(_agree_on_finite)
