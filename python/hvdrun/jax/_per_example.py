"""Recognises gradients that have a row for each example of the batch.

Averaging those would mix unrelated examples before the optimizer has clipped each of them.
"""

from typing import Any

import jax
import numpy as np

from hvdrun.jax._reducer import leaves_by_path


def paths(grads: Any, state: Any, params: Any) -> set[str]:
    """The paths of such leaves in `grads`. Without `params`, only Optax's DP-SGD is recognised."""
    leaves = leaves_by_path(grads)
    if params is None:
        is_private = any(map(_is_private, jax.tree.leaves(state, is_leaf=_is_private)))
        return set(leaves) if is_private else set()
    shapes = {path: np.shape(leaf) for path, leaf in leaves_by_path(params).items()}
    return {
        path
        for path, leaf in leaves.items()
        if np.ndim(leaf) > 0 and np.shape(leaf)[1:] == shapes.get(path)
    }


def _is_private(node: Any) -> bool:
    return type(node).__name__ == "DifferentiallyPrivateAggregateState"
