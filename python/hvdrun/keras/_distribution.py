"""What makes an optimizer distributed, and how to find that in a model."""

import importlib
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from hvdrun.common import drift, train_step
from hvdrun.keras import _backend, _internals
from hvdrun.keras._backend import identity, name_of
from hvdrun.keras._drift import StepCheck
from hvdrun.keras._settings import Settings

Step = importlib.import_module(f"hvdrun.keras._{_backend.NAME}_step").Step


class Distribution:
    """An optimizer's distributed state. It is stored apart, so Keras does not track or save it."""

    def __init__(self, optimizer: Any, settings: Settings) -> None:
        self.settings = settings
        self.step = Step(settings)
        self.local: list[Any] = []
        self.has_updated = False
        #: Until the first update: the variables that an elastic sync has changed on some rank.
        self.overwritten: list[Any] = []
        self.check: StepCheck | None = None
        if drift.is_enabled(settings.drift_check):
            self.check = StepCheck(settings.process_set, self.shared_variables)
        self._optimizer = weakref.ref(optimizer)

    def add_local(self, variables: Iterable[Any]) -> None:
        variables = list(variables)
        overwritten = set(map(identity, self.overwritten))
        if lost := [name_of(each) for each in variables if identity(each) in overwritten]:
            raise ValueError(
                f"{lost[0]} is local, but the elastic state's sync has already given every rank "
                "the values of rank 0\n"
                "  Call optimizer.register_local_var() for it before the state is first synced."
            )
        self.local += variables
        self.step.add_local(variables)

    def shared_variables(self) -> list[Any]:
        """Those whose gradients are reduced."""
        local = set(map(identity, self.local))
        built = _internals.built_variables(self._optimizer())
        return [variable for variable in built if identity(variable) not in local]

    def has_peers(self) -> bool:
        members = self.settings.process_set
        return bool(members.included()) and (members.size() or 0) > 1

    def reduce(
        self,
        optimizer: Any,
        grads: Sequence[Any],
        variables: Sequence[Any],
        apply: Callable[[list[Any], list[Any]], None],
        is_stateless: bool = False,
    ) -> None:
        """Calls `apply(gradients, variables)`. `optimizer` may be a loss scaler around this one.

        The ranks may list different variables, in any order: their gradients meet in the order in
        which the optimizer was built.
        """
        given = set(map(identity, variables))
        built = _internals.built_variables(optimizer)
        if len(given) == len(variables) and given <= set(map(identity, built)):
            by_variable = dict(zip(map(identity, variables), grads, strict=True))
            grads, variables = [by_variable.get(identity(each)) for each in built], built

        def apply_reduced(reduced: list[Any]) -> None:
            pairs = zip(reduced, variables, strict=True)
            kept = [(grad, v) for grad, v in pairs if grad is not None or identity(v) in given]
            if kept:
                apply([grad for grad, _ in kept], [variable for _, variable in kept])

        batch = train_step.current()
        self.step(
            list(grads),
            list(variables),
            apply=apply_reduced,
            skip=lambda: _internals.count_iteration(optimizer),
            rows=batch.rows() if batch and batch.weighted.isdisjoint(given) else None,
            checks_drift=self.check is not None and not (batch and self in batch.distributions),
            is_stateless=is_stateless,
        )


_distributions: weakref.WeakKeyDictionary[Any, Distribution] = weakref.WeakKeyDictionary()


def attach(optimizer: Any, distribution: Distribution) -> None:
    _distributions[optimizer] = distribution


def own_distribution(optimizer: Any) -> Distribution | None:
    """An optimizer made by `from_config` of a distributed class gets one when it is first asked."""
    if not hasattr(optimizer, "hvdrun_settings"):
        return None
    if optimizer not in _distributions:
        attach(optimizer, Distribution(optimizer, optimizer.hvdrun_settings()))
    return _distributions[optimizer]


def distributions_in(optimizer: Any) -> list[Distribution]:
    """The outermost ones among the optimizer and those that it hands gradients to."""
    if (own := own_distribution(optimizer)) is not None:
        return [own]
    return [each for inner in _inner_optimizers(optimizer) for each in distributions_in(inner)]


def optimizers_of(model: Any) -> list[Any]:
    """The optimizers among the model's attributes, such as a GAN's two, without nested ones."""
    found: list[Any] = []
    for value in [getattr(model, "optimizer", None), *vars(model).values()]:
        values = list(value.values()) if isinstance(value, dict) else value
        for each in values if isinstance(values, list | tuple) else [value]:
            if _internals.is_optimizer(each) and each not in found:
                found.append(each)
    return outermost(found)


def outermost(optimizers: Sequence[Any]) -> list[Any]:
    """Leaves out those that get their gradients from another one."""
    inside = [inner for optimizer in optimizers for inner in _inner_optimizers(optimizer)]
    return [optimizer for optimizer in optimizers if optimizer not in inside]


def owner_of(optimizer: Any, model: Any) -> Any:
    """The nested model that has this optimizer, or else `model` itself."""
    for layer in _internals.layers_of(model):
        for each in optimizers_of(layer):
            if optimizer is each or optimizer in _inner_optimizers(each):
                return layer
    return model


def distributions_of(model: Any) -> list[Distribution]:
    return [each for optimizer in optimizers_of(model) for each in distributions_in(optimizer)]


def _inner_optimizers(optimizer: Any) -> list[Any]:
    if _internals.is_loss_scaler(optimizer):
        return [optimizer.inner_optimizer]
    return list(getattr(optimizer, "optimizers", ()))
