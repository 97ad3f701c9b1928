"""Reduces a model's gradients, for the tape and the optimizers."""

from collections.abc import Iterable, Sequence
from typing import Any

import tensorflow as tf

from hvdrun.common import rounds, xla
from hvdrun.common.optimizer_options import check_predivide, chosen_groups
from hvdrun.common.process_sets import ProcessSet
from hvdrun.tensorflow._state import SET_POSITION, SET_SIZE, State, current_facts
from hvdrun.tensorflow.reductions import grouped_allreduce


def _key(variable: Any) -> Any:
    inner = getattr(variable, "value", None)  # A Keras variable wraps a TensorFlow one.
    return (inner if isinstance(inner, tf.Variable) else variable).ref()


class Reducer:
    def __init__(
        self,
        compression: Any,
        sparse_as_dense: bool,
        op: int,
        gradient_predivide_factor: float,
        num_groups: int,
        groups: int | Sequence[Sequence[Any]] | None,
        process_set: ProcessSet,
        scale_local_gradients: bool,
    ) -> None:
        check_predivide(gradient_predivide_factor, op)
        groups = chosen_groups(groups, num_groups, stacklevel=3)
        is_count = isinstance(groups, int) and groups >= 0
        if not (groups is None or is_count or isinstance(groups, list | tuple)):
            raise ValueError(f"groups must be a count or lists of variables, not {groups!r}")
        self._compression = compression
        self._sparse_as_dense = sparse_as_dense
        self._op = op
        self._predivide = gradient_predivide_factor
        self._groups = groups
        self._process_set = process_set
        self._scale_local = scale_local_gradients
        self._local: set[Any] = set()

    def add_local(self, variables: Iterable[Any]) -> None:
        self._local.update(_key(variable) for variable in variables)

    def is_local(self, variable: Any) -> bool:
        return bool(self._local) and _key(variable) in self._local

    def __call__(self, grads: Sequence[Any], variables: Sequence[Any]) -> list[Any]:
        grads = list(grads)
        set_id = self._process_set.process_set_id
        if set_id and rounds.is_elastic() and not tf.executing_eagerly():
            # The same trace must serve after this rank has moved into or out of the set.
            if self._sparse_as_dense:
                grads = [None if grad is None else tf.convert_to_tensor(grad) for grad in grads]
            is_member = State(set_id).fact(SET_POSITION) >= 0
            # In a dictionary, since tf.cond unpacks a list of one.
            both = (lambda: {0: self._reduce(grads, variables)}), (lambda: {0: grads})
            return list(tf.cond(is_member, *both)[0])
        facts = current_facts(set_id)
        if facts[SET_SIZE] > 0 and facts[SET_POSITION] < 0:
            return grads  # A rank outside the set trains on its own.
        return self._reduce(grads, variables)

    def _reduce(self, grads: list[Any], variables: Sequence[Any]) -> list[Any]:
        grads, set_id = list(grads), self._process_set.process_set_id
        shared, sparse = [], []
        for i, (grad, variable) in enumerate(zip(grads, variables, strict=True)):
            if grad is None:
                continue
            if self.is_local(variable):
                grads[i] = (
                    _divided(grad, State(set_id).fact(SET_SIZE)) if self._scale_local else grad
                )
            elif isinstance(grad, tf.IndexedSlices) and not self._sparse_as_dense:
                sparse.append(i)
            else:
                grads[i] = tf.convert_to_tensor(grad)
                shared.append(i)

        jobs = [(bucket, self._predivide) for bucket in self._buckets(shared, grads, variables)]
        for bucket, predivide in [*jobs, (sparse, 1.0)]:
            reduced = (
                grouped_allreduce(
                    [grads[i] for i in bucket],
                    compression=self._compression,
                    op=self._op,
                    prescale_factor=1 / predivide,
                    postscale_factor=predivide,
                    process_set=self._process_set,
                )
                if bucket
                else []
            )
            for i, grad in zip(bucket, reduced, strict=True):
                grads[i] = grad
        return grads

    def _buckets(
        self, indices: list[int], grads: list[Any], variables: Sequence[Any]
    ) -> list[list[int]]:
        """Last variables first, which is roughly the order in which gradients become ready."""
        indices = indices[::-1]
        if isinstance(self._groups, int) and self._groups > 0:
            count, parts = len(indices), self._groups
            return [indices[count * k // parts : count * (k + 1) // parts] for k in range(parts)]

        listed = self._groups if isinstance(self._groups, list | tuple) else []
        group_of = {_key(v): number for number, group in enumerate(listed) for v in group}
        groups: dict[int, list[int]] = {}
        sizes = {}
        for i in indices:
            if group_of and (number := group_of.get(_key(variables[i]))) is not None:
                groups.setdefault(number, []).append(i)
            else:
                # A variable's shape is known in every mode, so all ranks cut at the same places.
                count = tf.TensorShape(variables[i].shape).num_elements() or 0
                sizes[i] = count * grads[i].dtype.size
        return [*groups.values(), *xla.buckets(sizes)]


def _divided(grad: Any, size: tf.Tensor) -> Any:
    if isinstance(grad, tf.IndexedSlices):
        return tf.IndexedSlices(_divided(grad.values, size), grad.indices, grad.dense_shape)
    return grad / tf.cast(size, grad.dtype)
