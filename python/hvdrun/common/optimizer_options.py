"""Checks of the arguments that the optimizers of all frameworks take."""

import warnings
from typing import Any

from hvdrun.common.operation import Average


def check_predivide(factor: float, op: int) -> None:
    if factor != 1 and op != Average:
        raise ValueError("gradient_predivide_factor needs op=Average")


def check_passes(passes: int) -> None:
    if passes < 1:
        raise ValueError(f"backward_passes_per_step must be at least 1, not {passes}")


def chosen_groups(groups: Any, num_groups: int, stacklevel: int) -> Any:
    """`stacklevel` is what the caller would give to `warnings.warn`."""
    if not num_groups:
        return groups
    message = "num_groups is deprecated: pass groups"
    warnings.warn(message, DeprecationWarning, stacklevel=stacklevel + 1)
    return num_groups if groups is None else groups
