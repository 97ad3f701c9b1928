"""The wrapper for TensorFlow 1 optimizers."""

import warnings
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from hvdrun.common.operation import Adasum, Average
from hvdrun.common.optimizer_options import check_passes
from hvdrun.common.process_sets import ProcessSet, global_process_set
from hvdrun.tensorflow._accumulator import Accumulator
from hvdrun.tensorflow._reducer import Reducer
from hvdrun.tensorflow.compression import Compression
from hvdrun.tensorflow.mpi_ops import plain


class _DistributedOptimizer(tf.compat.v1.train.Optimizer):
    """Reduces gradients as they are computed. Adasum combines the ranks' updates instead."""

    def __init__(
        self,
        optimizer: Any,
        name: str,
        use_locking: bool,
        reducer: Reducer,
        accumulator: Accumulator | None,
        combines_updates: bool,
    ) -> None:
        super().__init__(use_locking, name)
        self._optimizer = optimizer
        self._reducer = reducer
        self._accumulator = accumulator
        self._combines_updates = combines_updates
        self._is_last_pass: tf.Tensor | None = None

    def register_local_var(self, var: Any) -> None:
        """Leaves the gradient of `var` unreduced."""
        self._reducer.add_local([var])

    @plain
    def compute_gradients(self, *args: Any, **kwargs: Any) -> list[tuple[Any, Any]]:
        pairs = list(self._optimizer.compute_gradients(*args, **kwargs))
        grads, variables = [g for g, _ in pairs], [v for _, v in pairs]

        def reduced() -> list[Any]:
            return grads if self._combines_updates else self._reducer(grads, variables)

        if self._accumulator is None:
            return list(zip(reduced(), variables, strict=True))
        self._accumulator.prepare(variables)
        self._is_last_pass, grads = self._accumulator.add(grads)
        present = iter(
            tf.cond(
                self._is_last_pass,
                lambda: [grad for grad in reduced() if grad is not None],
                lambda: [grad for grad in grads if grad is not None],
            )
        )
        return [
            (g if g is None else next(present), v) for g, v in zip(grads, variables, strict=True)
        ]

    @plain
    def apply_gradients(
        self, grads_and_vars: Any, global_step: Any = None, name: str | None = None, **kwargs: Any
    ) -> Any:
        pairs = list(grads_and_vars)
        given = {"global_step": global_step, "name": name}
        kwargs |= {key: value for key, value in given.items() if value is not None}
        if self._is_last_pass is None:
            return self._apply(pairs, kwargs)

        def apply() -> tf.Tensor:
            with tf.control_dependencies([tf.group(self._apply(pairs, kwargs) or [])]):
                return tf.constant(True)

        def skip() -> tf.Tensor:
            with tf.control_dependencies(
                [] if global_step is None else [global_step.assign_add(1)]
            ):
                return tf.constant(False)

        return tf.group(tf.cond(self._is_last_pass, apply, skip))

    def _apply(self, pairs: list[tuple[Any, Any]], options: dict[str, Any]) -> Any:
        if not self._combines_updates:
            return self._optimizer.apply_gradients(pairs, **options)
        variables = [v for g, v in pairs if g is not None and not self._reducer.is_local(v)]
        before = [variable.read_value() + 0 for variable in variables]  # Copies, not references.
        with tf.control_dependencies(before):
            step = self._optimizer.apply_gradients(pairs, **options)
        with tf.control_dependencies([] if tf.executing_eagerly() else [step]):
            deltas = [v.read_value() - old for v, old in zip(variables, before, strict=True)]
        combined = zip(variables, before, self._reducer(deltas, variables), strict=True)
        return tf.group([variable.assign(old + delta) for variable, old, delta in combined])

    def get_slot(self, *args: Any, **kwargs: Any) -> Any:
        return self._optimizer.get_slot(*args, **kwargs)

    def get_slot_names(self) -> Any:
        return self._optimizer.get_slot_names()

    def variables(self) -> Any:
        return self._optimizer.variables()


def DistributedOptimizer(
    optimizer: Any,
    name: str | None = None,
    use_locking: bool = False,
    device_dense: str = "",
    device_sparse: str = "",
    compression: Any = Compression.none,
    sparse_as_dense: bool = False,
    backward_passes_per_step: int = 1,
    op: int = Average,
    gradient_predivide_factor: float = 1.0,
    average_aggregated_gradients: bool = False,
    num_groups: int = 0,
    groups: int | Sequence[Sequence[Any]] | None = None,
    process_set: ProcessSet = global_process_set,
    scale_local_gradients: bool = True,
) -> Any:
    """Wraps a `tf.compat.v1.train.Optimizer`, or hands a Keras one to `hvdrun.tensorflow.keras`."""
    reducer = Reducer(
        compression,
        sparse_as_dense,
        op,
        gradient_predivide_factor,
        num_groups,
        groups,
        process_set,
        scale_local_gradients,
    )
    passes = backward_passes_per_step
    check_passes(passes)
    if isinstance(optimizer, tf.compat.v1.train.Optimizer):
        accumulator = Accumulator(passes, average_aggregated_gradients) if passes > 1 else None
        name = name or f"Distributed{type(optimizer).__name__}"
        return _DistributedOptimizer(
            optimizer, name, use_locking, reducer, accumulator, op == Adasum
        )

    from hvdrun.tensorflow import keras

    if op == Adasum:
        raise ValueError("Adasum needs a tf.compat.v1.train.Optimizer")
    if op != Average:
        warnings.warn(
            "as in Horovod, op is ignored for a Keras optimizer, and gradients are averaged: "
            "use DistributedOptimizer of the keras module instead",
            stacklevel=2,
        )
    return keras.DistributedOptimizer(
        optimizer,
        name,
        compression=compression,
        sparse_as_dense=sparse_as_dense,
        gradient_predivide_factor=gradient_predivide_factor,
        backward_passes_per_step=passes,
        average_aggregated_gradients=average_aggregated_gradients,
        process_set=process_set,
        scale_local_gradients=scale_local_gradients,
    )
