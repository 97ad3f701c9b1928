"""With Adasum, each rank makes an update of its own, and the ranks' updates are merged."""

from collections.abc import Sequence
from typing import Any

import keras

from hvdrun.keras._backend import identity
from hvdrun.keras._distribution import Distribution


def check_optimizer(optimizer: Any) -> None:
    if getattr(optimizer, "inner_optimizer", optimizer).use_ema:
        raise ValueError(
            "op=Adasum cannot be combined with use_ema, which would average each rank's own updates"
        )


def merge_updates(
    distribution: Distribution,
    optimizer: Any,
    grads: Sequence[Any],
    variables: Sequence[Any],
    before: Sequence[Any],
    is_stateless: bool,
) -> None:
    """Call it once `grads` have been applied. `before` has the values that `variables` had."""
    local = set(map(identity, distribution.local))
    updates: list[Any] = []
    for grad, variable, value in zip(grads, variables, before, strict=True):
        if grad is None or identity(variable) in local:
            updates.append(None)
        else:
            updates.append(keras.ops.subtract(variable, value))
            variable.assign(value)

    def add(merged: list[Any], owners: list[Any]) -> None:
        for update, variable in zip(merged, owners, strict=True):
            if update is not None:
                variable.assign_add(update)

    distribution.reduce(optimizer, updates, variables, add, is_stateless)
