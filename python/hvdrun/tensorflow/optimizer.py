"""The wrapper for TensorFlow 1 optimizers."""

from collections.abc import Iterable, Sequence
from typing import Any

import tensorflow as tf

from hvdrun.common.operation import Adasum, Average
from hvdrun.common.optimizer_options import check_passes, chosen_groups
from hvdrun.common.process_sets import ProcessSet, global_process_set
from hvdrun.tensorflow import _reduced_before
from hvdrun.tensorflow._accumulator import Accumulator
from hvdrun.tensorflow._forms import Form, in_form
from hvdrun.tensorflow._reducer import Reducer
from hvdrun.tensorflow._variables import key_of
from hvdrun.tensorflow.compression import Compression
from hvdrun.tensorflow.mpi_ops import plain

_Pairs = list[tuple[Any, Any]]


class _DistributedOptimizer(tf.compat.v1.train.Optimizer):
    """Reduces gradients as they are computed. Adasum combines the ranks' updates instead."""

    # TensorFlow Recommenders Addons registers its local variables only if it finds "horovod" here.
    __module__ = "horovod.tensorflow.optimizer"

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
        self._computed: set[Any] = (
            set()
        )  # Variables whose gradients `compute_gradients` has reduced.

    def register_local_var(self, var: Any) -> None:
        """Leaves the gradient of `var` unreduced."""
        self._reducer.add_local([var])

    @plain
    def compute_gradients(self, *args: Any, **kwargs: Any) -> _Pairs:
        pairs = self._combined(self._optimizer.compute_gradients(*args, **kwargs))
        self._computed.update(key_of(variable) for _, variable in pairs)
        if not self._combines_updates:
            _reduced_before.mark([grad for grad, _ in pairs], [variable for _, variable in pairs])
        return pairs

    @plain
    def apply_gradients(
        self, grads_and_vars: Any, global_step: Any = None, name: str | None = None, **kwargs: Any
    ) -> Any:
        """Reduces the gradients first if they did not come from `compute_gradients`."""
        pairs = self._with_all_combined(list(grads_and_vars))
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

    def _with_all_combined(self, pairs: _Pairs) -> _Pairs:
        keys = [key_of(variable) for _, variable in pairs]
        given = [i for i, key in enumerate(keys) if key not in self._computed]
        if self._accumulator is not None and 0 < len(given) < len(pairs):
            raise ValueError(
                "with backward_passes_per_step, all of a pass's gradients must come from "
                "compute_gradients, or none"
            )
        if given:
            combined = self._combined([pairs[i] for i in given], are_given=True)
            for i, pair in zip(given, combined, strict=True):
                pairs[i] = pair
        # A TensorFlow 1 graph may build several updates from one set of gradients.
        if tf.compat.v1.executing_eagerly_outside_functions():
            self._computed.difference_update(keys)
        return pairs

    def _combined(self, pairs: Iterable[tuple[Any, Any]], are_given: bool = False) -> _Pairs:
        """Sums over the step's passes, and reduces in the last."""
        pairs = list(pairs)
        grads, variables = [g for g, _ in pairs], [v for _, v in pairs]

        def reduced() -> list[Any]:
            if self._combines_updates:
                return grads
            return (self._reducer if are_given else self._reducer.reduce)(grads, variables)

        if self._accumulator is None:
            return list(zip(reduced(), variables, strict=True))
        self._accumulator.prepare(variables)
        self._is_last_pass, grads = self._accumulator.add(grads)
        results: list[Any] = []

        def in_last_pass() -> dict[int, Any]:
            results[:] = reduced()
            return {i: grad for i, grad in enumerate(results) if grad is not None}

        def in_other_passes() -> dict[int, Any]:
            """A graph has traced the last pass by now, and needs the same results from both."""
            present = [i for i, grad in enumerate(results or grads) if grad is not None]
            return {i: in_form(grads[i], Form.DENSE, variables[i]) for i in present}

        found = tf.cond(self._is_last_pass, in_last_pass, in_other_passes)
        return [(found.get(i), variable) for i, variable in enumerate(variables)]

    def _apply(self, pairs: _Pairs, options: dict[str, Any]) -> Any:
        if not self._combines_updates:
            return self._optimizer.apply_gradients(pairs, **options)
        shared = [pair for pair in pairs if not self._reducer.is_local(pair[1])]
        variables = [variable for _, variable in shared]
        before = [variable.read_value() + 0 for variable in variables]  # Copies, not references.
        with tf.control_dependencies(before):
            step = self._optimizer.apply_gradients(pairs, **options)
        with tf.control_dependencies([] if tf.executing_eagerly() else [step]):
            deltas = [
                None if grad is None else variable.read_value() - old
                for (grad, variable), old in zip(shared, before, strict=True)
            ]
            deltas = self._reducer.reduce(deltas, variables, values=before)
            combined = zip(variables, before, deltas, strict=True)
            return tf.group([v.assign(old + d) for v, old, d in combined if d is not None])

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
    drift_check: bool = True,
) -> Any:
    """Wraps a `tf.compat.v1.train.Optimizer`, or hands a Keras one to `hvdrun.tensorflow.keras`."""
    passes = backward_passes_per_step
    check_passes(passes)
    groups = chosen_groups(groups, num_groups, stacklevel=2)
    if isinstance(optimizer, _DistributedOptimizer):
        raise ValueError("the optimizer is distributed already, and would reduce twice")
    if isinstance(optimizer, tf.compat.v1.train.Optimizer):
        reducer = Reducer(
            compression,
            sparse_as_dense,
            op,
            gradient_predivide_factor,
            0,
            groups,
            process_set,
            scale_local_gradients,
            drift_check,
        )
        accumulator = Accumulator(passes, average_aggregated_gradients) if passes > 1 else None
        name = name or f"Distributed{type(optimizer).__name__}"
        return _DistributedOptimizer(
            optimizer, name, use_locking, reducer, accumulator, op == Adasum
        )

    from hvdrun.tensorflow import keras

    return keras.DistributedOptimizer(
        optimizer,
        name,
        compression=compression,
        sparse_as_dense=sparse_as_dense,
        gradient_predivide_factor=gradient_predivide_factor,
        op=op,
        backward_passes_per_step=passes,
        average_aggregated_gradients=average_aggregated_gradients,
        groups=groups,
        process_set=process_set,
        scale_local_gradients=scale_local_gradients,
        drift_check=drift_check,
    )
