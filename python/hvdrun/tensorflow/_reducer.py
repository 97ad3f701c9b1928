"""Reduces a model's gradients, for the tape and the optimizers."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from hvdrun.common import basics, drift, rounds, xla
from hvdrun.common.operation import Average, Sum
from hvdrun.common.optimizer_options import check_predivide, chosen_groups
from hvdrun.common.process_sets import ProcessSet
from hvdrun.tensorflow import _internals, _padded_slices, _reduced_before, _routes, _row_weights
from hvdrun.tensorflow._agreement import Agreement
from hvdrun.tensorflow._forms import Form, form_of, in_form
from hvdrun.tensorflow._state import SET_POSITION, SET_SIZE, State, current_facts
from hvdrun.tensorflow._variables import key_of, unwrapped
from hvdrun.tensorflow.compression import Compression
from hvdrun.tensorflow.reductions import divided, grouped_allreduce


class Reducer:
    """Every rank passes the same variables in the same order, with None for a missing gradient."""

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
        drift_check: bool = False,
    ) -> None:
        """With `drift_check`, each reduction counts as a step, and comes before the update."""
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
        self._checks_drift = drift.is_enabled(drift_check)
        self._local: set[Any] = set()

    def add_local(self, variables: Iterable[Any]) -> None:
        self._local.update(key_of(variable) for variable in variables)

    def is_local(self, variable: Any) -> bool:
        return bool(self._local) and key_of(variable) in self._local

    def weighted_by_rows(self, grads: list[Any], sources: list[Any]) -> list[Any]:
        """For a tape. It changes nothing outside the `train_step` of a Keras model."""
        is_scaled = [self._scale_local or not self.is_local(source) for source in sources]
        return _row_weights.for_tape(grads, sources, self._op, is_scaled)

    def __call__(
        self, grads: Sequence[Any], variables: Sequence[Any], are_fresh: bool = False
    ) -> list[Any]:
        """For an optimizer, which may be given gradients that a distributed tape has reduced.

        Those are not reduced again, even if the script has clipped or scaled them since.
        `are_fresh` says that the script has not, so any unmarked gradient is still unreduced.
        """
        grads = list(grads)
        is_marked = [_reduced_before.is_marked(grad) for grad in grads]
        rest = [i for i, marked in enumerate(is_marked) if not marked]
        if any(is_marked) and all(grads[i] is None for i in rest):
            return grads
        variables = [variables[i] for i in rest]
        may_doubt = self._op in (Average, Sum) and not are_fresh
        doubts = [may_doubt and _reduced_before.may_be(v) for v in variables]
        reduced = self.reduce([grads[i] for i in rest], variables, doubts=doubts)
        for i, grad in zip(rest, reduced, strict=True):
            grads[i] = grad
        return grads

    def reduce(
        self,
        grads: Sequence[Any],
        sources: Sequence[Any],
        *,
        doubts: Sequence[bool] | None = None,
        values: Sequence[Any] | None = None,
        leading_shape: tf.Tensor | None = None,
        by_position: bool = False,
    ) -> list[Any]:
        """Returns None only where no rank has a gradient.

        doubts: which of the gradients may have been reduced before.
        values: what the drift check compares, in place of the sources.
        leading_shape: the dimensions of a Jacobian that come before those of its source.
        by_position: whether the ranks may list different variables of the same shapes.
        """
        grads, set_id = list(grads), self._process_set.process_set_id
        is_eager = tf.executing_eagerly()
        # The same trace must serve after this rank has moved into or out of the set.
        may_move = bool(set_id) and rounds.is_elastic() and not is_eager
        facts = current_facts(set_id)
        if not may_move and facts[SET_SIZE] > 0 and facts[SET_POSITION] < 0:
            return grads  # A rank outside the set trains on its own.
        basics.size()  # It raises if init() has not been called.

        shared = [i for i, source in enumerate(sources) if not self.is_local(source)]
        doubts = doubts or [False] * len(grads)
        if not shared:
            return self._with_local_scaled(grads, sources, doubts, False)
        watched = {
            row: (values or sources)[i]
            for row, i in enumerate(shared)
            if self._checks_drift and isinstance(unwrapped(sources[i]), tf.Variable)
            if leading_shape is None
        }
        sparse_form = self._sparse_form()
        choices = np.array([[form_of(grads[i], sparse_form), doubts[i]] for i in shared], np.int64)
        agreement = Agreement.of([sources[i] for i in shared], self._process_set, by_position)
        agreement.announce(choices)
        choices = agreement.adopt(choices, watched) if is_eager else agreement.predict(choices)
        forms = {i: Form(form) for i, form in zip(shared, choices[:, 0].tolist(), strict=True)}
        doubted = [i for i, row in zip(shared, choices, strict=True) if row[1] and forms[i]]
        for i, form in forms.items():
            grads[i] = in_form(grads[i], form, sources[i], leading_shape)

        def exchange() -> list[Any]:
            first = [] if is_eager else agreement.verify(choices, watched)
            dense = [grads[i] for i, form in forms.items() if form is Form.DENSE]
            with tf.control_dependencies([*first, *_routes.prepare_memory(dense)]):
                compression = Compression.none if doubted else self._compression
                reduced = self._exchange(grads, sources, forms, compression)
                were_local = _reduced_before.undo_second_reduction(
                    grads, reduced, doubted, self._op, self._process_set
                )
                return self._with_local_scaled(reduced, sources, doubts, were_local)

        if not may_move:
            return exchange()
        is_member = State(set_id).fact(SET_POSITION) >= 0
        # In a dictionary, since tf.cond unpacks a list of one.
        return list(tf.cond(is_member, lambda: {0: exchange()}, lambda: {0: grads})[0])

    def _sparse_form(self) -> Form:
        if self._sparse_as_dense:
            return Form.DENSE
        return Form.PADDED_SLICES if _internals.is_traced_for_xla() else Form.SLICES

    def _exchange(
        self, grads: list[Any], sources: Sequence[Any], forms: dict[int, Form], compression: Any
    ) -> list[Any]:
        grads = list(grads)
        dense, sparse, padded = (
            [i for i, form in forms.items() if form is wanted]
            for wanted in (Form.DENSE, Form.SLICES, Form.PADDED_SLICES)
        )
        # Ranks may look rows up with indices of different types.
        index_types = {i: grads[i].indices.dtype for i in sparse + padded}
        for i in index_types:
            grads[i] = _with_index_type(grads[i], tf.int64)

        jobs = [(bucket, self._predivide) for bucket in self._buckets(dense, grads, sources)]
        for bucket, predivide in [*jobs, (sparse, 1.0)]:
            if bucket:
                reduced = grouped_allreduce(
                    [grads[i] for i in bucket],
                    compression=compression,
                    op=self._op,
                    prescale_factor=1 / predivide,
                    postscale_factor=predivide,
                    process_set=self._process_set,
                )
                for i, grad in zip(bucket, reduced, strict=True):
                    grads[i] = grad
        for i in padded:
            shape = unwrapped(sources[i]).shape
            grads[i] = _padded_slices.allreduce(grads[i], shape, self._op, self._process_set)
        for i, dtype in index_types.items():
            grads[i] = _with_index_type(grads[i], dtype)
        return grads

    def _with_local_scaled(
        self, grads: list[Any], sources: Sequence[Any], doubts: Sequence[bool], were_local: Any
    ) -> list[Any]:
        """If the other gradients in doubt came from a distributed tape, it has scaled these too."""
        grads = list(grads)
        for i, source in enumerate(sources):
            if self._scale_local and grads[i] is not None and self.is_local(source):
                size = State(self._process_set.process_set_id).fact(SET_SIZE)
                grads[i] = divided(grads[i], tf.where(were_local, size, 1) if doubts[i] else size)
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
        group_of = {key_of(v): number for number, group in enumerate(listed) for v in group}
        groups: dict[int, list[int]] = {}
        sizes = {}
        for i in indices:
            if group_of and (number := group_of.get(key_of(variables[i]))) is not None:
                groups.setdefault(number, []).append(i)
            else:
                # A variable's shape is known in every mode, so all ranks cut at the same places.
                count = tf.TensorShape(variables[i].shape).num_elements() or 0
                sizes[i] = count * grads[i].dtype.size
        return [*groups.values(), *xla.buckets(sizes)]


def _with_index_type(slices: tf.IndexedSlices, dtype: tf.DType) -> tf.IndexedSlices:
    return tf.IndexedSlices(slices.values, tf.cast(slices.indices, dtype), slices.dense_shape)
