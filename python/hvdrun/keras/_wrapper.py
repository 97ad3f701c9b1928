"""Makes a Keras optimizer distributed, by giving it a subclass of its class."""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import keras

from hvdrun import _keras2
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
    if not _internals.is_optimizer(optimizer):
        raise ValueError(f"expected an optimizer of Keras 3 or of tf_keras, not {optimizer!r}")
    if settings.op == Adasum and hasattr(
        getattr(optimizer, "inner_optimizer", optimizer), "use_ema"
    ):
        _adasum.check_optimizer(optimizer)
    earlier = [variable for each in distributions_in(optimizer) for variable in each.local]
    if hasattr(optimizer, "hvdrun_base") and not _internals.is_built(optimizer):
        optimizer = _internals.unbuilt_copy(optimizer)
    holder = optimizer
    if _keras2.owns(optimizer) and _internals.is_loss_scaler(optimizer):
        holder = optimizer.inner_optimizer
        _give_subclass(optimizer, _keras2.part("wrapper").missing_from)
    distribution = Distribution(holder, settings)
    distribution.add_local([*earlier, *local_variables])

    def members_for(base: Any) -> dict[str, Any]:
        members = {"hvdrun_settings": staticmethod(lambda: settings)}
        if _keras2.owns(holder):
            return members | dict(_keras2.part("wrapper").members_for(base))
        return members | _members_for(base, settings)

    _give_subclass(holder, members_for)
    attach(holder, distribution)
    return optimizer


def _give_subclass(optimizer: Any, members_for: Callable[[Any], dict[str, Any]]) -> None:
    def register_local_var(self: Any, var: Any) -> None:
        """Leaves the gradient of `var` unreduced."""
        distributions_in(self)[0].add_local([var])

    base = vars(type(optimizer)).get("hvdrun_base", type(optimizer))
    members = {
        # TensorFlow Recommenders Addons registers its local variables only if it finds this name.
        "__module__": "horovod._keras",
        "hvdrun_base": base,
        "register_local_var": register_local_var,
    }
    subclass = type(base.__name__, (base,), members | members_for(base))
    if _keras2.owns(optimizer):
        _keras2.part("internals").register_like(subclass, base)
    object.__setattr__(optimizer, "__class__", subclass)


def _members_for(base: Any, settings: Settings) -> dict[str, Any]:
    """What the distributed subclass of a class of Keras 3 overrides."""

    def save_assets(self: Any, dir_path: str) -> None:
        if hasattr(base, "save_assets"):
            base.save_assets(self, dir_path)
        _saved_settings.write(distributions_in(self)[0], dir_path)

    def deep_copy(self: Any, memo: Any) -> Any:
        """Keras copies an optimizer by saving it, which would drop the subclass."""
        make, arguments = base.__reduce__(self)
        return distribute(make(*arguments), settings)

    return {
        "apply": _reducing_apply(base.apply),
        "save_assets": save_assets,
        "__deepcopy__": deep_copy,
    }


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


def distribution_for(optimizer: Any) -> Distribution | None:
    """A loss scaler reduces for the optimizer inside it, before it looks for an overflow."""
    if _thread.applying is not None:
        return None
    own = own_distribution(optimizer)
    if own is None and _internals.is_loss_scaler(optimizer):
        own = own_distribution(optimizer.inner_optimizer)
    if own is not None:
        own.settings.require_restored()
    return own


def _reducing_apply(original: Callable[..., None]) -> Any:
    @_backend.plain
    @_backend.outside_graphs
    @functools.wraps(original)
    def apply(self: Any, grads: Sequence[Any], trainable_variables: Any = None) -> None:
        distribution = distribution_for(self)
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
        reduce_and_apply(distribution, self, grads, variables, functools.partial(original, self))

    return apply


def reduce_and_apply(
    distribution: Distribution,
    optimizer: Any,
    grads: list[Any],
    variables: list[Any],
    apply: Callable[[list[Any], list[Any]], None],
) -> None:
    """`apply(gradients, variables)` makes the update of the plain optimizer, which is built."""

    def apply_once(ready: list[Any], owners: list[Any]) -> None:
        with _applying(distribution):
            apply(ready, owners)

    if _backend.NAME == "tensorflow":
        # Otherwise the drift check would compare these, and an uneven epoch would copy them.
        distribution.add_local(distribution.step.kept_local(grads, variables))
    distribution.has_updated, distribution.overwritten = True, []
    is_stateless = _internals.is_stateless()
    if distribution.settings.op == Adasum:
        before = [keras.ops.copy(variable) for variable in variables]
        apply_once(grads, variables)
        _adasum.merge_updates(distribution, optimizer, grads, variables, before, is_stateless)
    else:
        distribution.reduce(optimizer, grads, variables, apply_once, is_stateless)


def _reducing_stateless_apply(original: Callable[..., Any]) -> Any:
    """Unlike other optimizers, a LossScaleOptimizer does not go through `apply` here."""

    @_backend.outside_graphs
    @functools.wraps(original)
    def stateless_apply(
        self: Any, optimizer_variables: Any, grads: Sequence[Any], trainable_variables: Any
    ) -> Any:
        distribution, variables = distribution_for(self), _internals.built_variables(self)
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
def agree_on_finite(scaling: Any, is_finite: Any) -> Any:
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
_internals.filter_finite_checks(agree_on_finite)
_internals.serialize_as_base(_internals.serialization_lib)
