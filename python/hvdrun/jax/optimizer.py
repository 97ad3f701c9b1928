"""The wrapper for Optax optimizers."""

from typing import Any

from hvdrun.common.operation import Adasum, Average
from hvdrun.common.optimizer_options import check_predivide
from hvdrun.common.process_sets import ProcessSet, global_process_set
from hvdrun.jax.collectives import reduce_gradients
from hvdrun.jax.compression import Compression


def DistributedOptimizer(
    optimizer: Any,
    *,
    op: int = Average,
    compression: Any = Compression.none,
    gradient_predivide_factor: float = 1.0,
    process_set: ProcessSet = global_process_set,
) -> Any:
    """An Optax transformation, with the state of `optimizer`, that reduces the gradients first.

    With Adasum, each rank makes its own update, and the updates are combined.
    """
    import optax  # Only this function needs it.

    check_predivide(gradient_predivide_factor, op)
    inner = optax.with_extra_args_support(optimizer)

    def reduced(tree: Any) -> Any:
        if process_set.included() is False:
            return tree
        return reduce_gradients(tree, op, compression, gradient_predivide_factor, process_set)

    def update(grads: Any, state: Any, params: Any = None, **extra: Any) -> tuple[Any, Any]:
        if op == Adasum:
            updates, state = inner.update(grads, state, params, **extra)
            return reduced(updates), state
        updates, state = inner.update(reduced(grads), state, params, **extra)
        return updates, state

    return optax.GradientTransformationExtraArgs(inner.init, update)
