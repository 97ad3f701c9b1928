"""The wrapper for Optax optimizers."""

import contextvars
import functools
from typing import Any

import numpy as np

from hvdrun.common import drift
from hvdrun.common.operation import Adasum, Average
from hvdrun.common.optimizer_options import check_predivide
from hvdrun.common.process_sets import ProcessSet, given_at_init, global_process_set
from hvdrun.jax import _drift, _extra_arguments, _host_calls, _per_example
from hvdrun.jax._reducer import Reducer, leaves_by_path
from hvdrun.jax.compression import Compression

# The reducers of the wrappers whose `update` is running, outermost first.
_enclosing = contextvars.ContextVar[tuple[Reducer, ...]]("hvdrun.jax.enclosing", default=())


def DistributedOptimizer(
    optimizer: Any,
    *,
    op: int = Average,
    compression: Any = Compression.none,
    gradient_predivide_factor: float = 1.0,
    process_set: ProcessSet = global_process_set,
    drift_check: bool = True,
) -> Any:
    """An Optax transformation, with the state of `optimizer`, that reduces the gradients first.

    Extra arguments that come from the loss, such as `value` and `value_fn`, are reduced too. With
    Adasum, each rank makes its own update, and the updates are combined. Unless `drift_check` is
    false, all ranks raise an error once their parameters have diverged.
    """
    check_predivide(gradient_predivide_factor, op)
    reducer = Reducer(op, compression, gradient_predivide_factor, process_set)
    wrapper = _Wrapper(optimizer, reducer, drift.is_enabled(drift_check))
    return _transformation_type()(optimizer.init, wrapper.update)


@functools.cache
def _transformation_type() -> type:
    import optax  # The rest of the package works without it.

    class DistributedTransformation(optax.GradientTransformationExtraArgs):
        """Also has the wrapped optimizer's attributes, such as `MultiSteps.has_updated`."""

        def __getattr__(self, name: str) -> Any:
            if name.startswith("_"):
                raise AttributeError(name)
            return getattr(self.update.__self__.optimizer, name)

        def gradient_transformation(self) -> Any:
            return self  # That of a wrapped MultiSteps would reduce nothing.

        def __reduce__(self) -> tuple[Any, ...]:
            return _make_transformation, tuple(self)

        def __deepcopy__(self, memo: Any) -> Any:
            # Flax's TrainState holds the optimizer, and `jit` would compile again for a copy.
            return self

    return DistributedTransformation


def _make_transformation(init: Any, update: Any) -> Any:
    return _transformation_type()(init, update)


class _Wrapper:
    def __init__(self, optimizer: Any, reducer: Reducer, drift_check: bool) -> None:
        self.optimizer = optimizer
        self._reducer = reducer
        self._check = _drift.ReplicaCheck(reducer.process_set) if drift_check else None
        # The count stays out of the optimizer's state, which is the wrapped optimizer's own.
        self._calls = _host_calls.Counter()

    def __reduce__(self) -> tuple[Any, ...]:
        is_global = self._reducer.process_set is global_process_set
        return _unpickle, (self.optimizer, self._reducer, self._check is not None, is_global)

    def update(self, updates: Any, state: Any, params: Any = None, **extra: Any) -> tuple[Any, Any]:
        reducer = self._reducer
        extra = _extra_arguments.accepted_by(self.optimizer.update, extra)
        if reducer.process_set.included() is False or self._is_reduced_outside():
            return self._update_inside(updates, state, params, extra)

        # The drift check sees parameters from before this step, but state from after it.
        step = self._calls.next() - (params is not None) if self._check else 0
        # Counts differ after a join or a resize, so all ranks check if any rank is due.
        is_due = drift.is_due(step)
        if reducer.op == Adasum:
            updates, state = self._update_inside(updates, state, params, extra)
            updates, is_due = reducer.reduce_by_leaf(updates, is_due)
            return self._check_params(step, is_due, params, updates), state

        per_example = _per_example.paths(updates, state, params)
        grads, is_due = reducer.reduce_by_leaf(updates, is_due, gathered=per_example)
        grads = self._check_params(step, is_due, params, grads)
        if extra:
            grads, extra = _extra_arguments.reduce_arguments(reducer, extra, updates, grads, state)
        updates, state = self._update_inside(grads, state, params, extra)
        if params is None:
            self._check_state(step, is_due, state, updates)
        return updates, state

    def _is_reduced_outside(self) -> bool:
        own = self._reducer
        for outer in _enclosing.get():
            if outer.process_set.ranks == own.process_set.ranks:
                if outer.op != own.op:
                    raise ValueError(
                        "the optimizer is wrapped twice, with different values of op: wrap it once"
                    )
                return True
        return False

    def _update_inside(
        self, grads: Any, state: Any, params: Any, extra: dict[str, Any]
    ) -> tuple[Any, Any]:
        token = _enclosing.set((*_enclosing.get(), self._reducer))
        try:
            updates, state = self.optimizer.update(grads, state, params, **extra)
        finally:
            _enclosing.reset(token)
        return updates, state

    def _check_params(self, step: Any, is_due: Any, params: Any, reduced: Any) -> Any:
        """Compares the parameters that have a leaf in `reduced`. Use the result in its place."""
        if params is None or not self._check or not _host_calls.may_hold(is_due):
            return reduced
        leaves, trained = leaves_by_path(params), leaves_by_path(reduced)
        # No path matches under `optax.lookahead`, whose parameters hold two copies of the model.
        paths = [path for path in leaves if path in trained] or list(leaves if trained else ())
        names = [f"params{path}" for path in paths]
        checked = self._check(step, [leaves[path] for path in paths], names, is_due)
        return _drift.after(checked, reduced)

    def _check_state(self, step: Any, is_due: Any, state: Any, updates: Any) -> None:
        """Compares the state and the smallest update, for a caller that gives no parameters."""
        if not self._check or not _host_calls.may_hold(is_due):
            return
        replicas = {f"state{path}": leaf for path, leaf in leaves_by_path(state).items()}
        # XLA adds an update to its parameter without storing it, unless something else reads it.
        updated = leaves_by_path(updates)
        sizes = {path: np.size(x) for path, x in updated.items() if _drift.is_comparable(x)}
        if sizes:
            smallest = min(sizes, key=sizes.__getitem__)
            replicas[f"updates{smallest}"] = updated[smallest]
        self._check(step, list(replicas.values()), list(replicas), is_due)


def _unpickle(optimizer: Any, reducer: Reducer, drift_check: bool, is_global: bool) -> _Wrapper:
    """Uses this process's own set, since a copy would not follow an elastic job's ranks."""
    copy = reducer.process_set
    same = (each for each in given_at_init() if each.given_ranks == copy.given_ranks != ())
    members = global_process_set if is_global else next(same, copy)
    return _Wrapper(optimizer, reducer._replace(process_set=members), drift_check)
