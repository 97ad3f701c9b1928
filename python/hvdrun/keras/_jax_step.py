"""What a distributed optimizer does on JAX before it applies gradients."""

from collections.abc import Callable, Iterable
from typing import Any

import jax.numpy as jnp
import numpy as np

from hvdrun.common import arrays, drift
from hvdrun.common.operation import ALLREDUCE, Average, Max, Operation
from hvdrun.jax import _drift, _host_calls
from hvdrun.jax._reducer import Reducer
from hvdrun.jax.collectives import allreduce
from hvdrun.keras._backend import identity, name_of
from hvdrun.keras._settings import Settings


class Step:
    def __init__(self, settings: Settings) -> None:
        if settings.passes > 1:
            raise NotImplementedError(
                "backward_passes_per_step needs Keras on TensorFlow: "
                "give the optimizer gradient_accumulation_steps instead"
            )
        self._settings = settings
        self._members = settings.process_set
        predivide = settings.gradient_predivide_factor
        self._reducer = Reducer(settings.op, settings.compression, predivide, self._members)
        self._check = _drift.ReplicaCheck(self._members)
        self._calls = _host_calls.Counter()
        self._local: set[int] = set()

    def add_local(self, variables: Iterable[Any]) -> None:
        self._local.update(map(identity, variables))

    def sit_out(self, variables: list[Any]) -> None:
        """For a rank without a batch. On JAX the others expect nothing of it."""

    def skip(self, count: int) -> None:
        """Other ranks have made `count` steps without this one. On JAX nothing depends on that."""

    def __call__(
        self,
        grads: list[Any],
        variables: list[Any],
        *,
        apply: Callable[[list[Any]], None],
        skip: Callable[[], None],
        rows: Any,
        checks_drift: bool,
        is_stateless: bool,
    ) -> None:
        if self._members.included() is False:
            apply(grads)
            return
        shared = {i: v for i, v in enumerate(variables) if identity(v) not in self._local}
        if not is_stateless:
            grads = self._with_zeros_where_others_have_some(grads, shared)
        weight = self._weight(rows)
        sent = {i: _scaled(grads[i], weight) for i in shared if grads[i] is not None}
        if rows is not None and not checks_drift and len(sent) == len(shared):
            received = self._reducer.reduce(sent)
        else:
            received = self._reduce_and_check(sent, shared, checks_drift)
        for i, grad in enumerate(grads):
            if i in received:
                grads[i] = received[i]
            elif grad is not None and self._settings.scale_local_gradients:
                grads[i] = _scaled(grad, weight) / self._members.size()
        apply(grads)

    def _weight(self, rows: Any) -> Any:
        """This rank's samples over the mean of the members', so that each sample counts alike."""
        if rows is None or self._settings.op != Average:
            return None
        mean = allreduce(np.float32(rows), process_set=self._members)
        return jnp.where(mean > 0, rows / mean, 1)

    def _with_zeros_where_others_have_some(
        self, grads: list[Any], shared: dict[int, Any]
    ) -> list[Any]:
        """For eager steps only. A stateless step raises if the members' gradients differ."""
        if not shared:
            return grads
        operation = Operation(ALLREDUCE, "keras.present", self._members.process_set_id, Max)
        own = np.array([grads[i] is not None for i in shared], np.uint8)
        grads = list(grads)
        for i, is_present in zip(shared, arrays.run(operation, [own])[0], strict=True):
            if is_present and grads[i] is None:
                grads[i] = jnp.zeros(shared[i].shape, shared[i].dtype)
        return grads

    def _reduce_and_check(
        self, sent: dict[int, Any], shared: dict[int, Any], checks_drift: bool
    ) -> Any:
        step = self._calls.next() - 1 if checks_drift else 0
        # Counts differ after a join or a resize, so all ranks check if any rank is due.
        received, is_due = self._reducer.reduce_by_leaf(sent, drift.is_due(step))
        if not (checks_drift and _host_calls.may_hold(is_due)):
            return received
        values, names = [v.value for v in shared.values()], [name_of(v) for v in shared.values()]
        return _drift.after(self._check(step, values, names, is_due), received)


def _scaled(grad: Any, weight: Any) -> Any:
    return grad if weight is None else grad * weight.astype(grad.dtype)
