"""Lays a collective out for the custom calls, and reads its results back."""

from collections.abc import Sequence

import tensorflow as tf

from hvdrun.common import xla
from hvdrun.common.operation import ALLGATHER, ALLTOALL, REDUCESCATTER
from hvdrun.tensorflow import _internals
from hvdrun.tensorflow._call import Call, Fit, Outcome, rows_of
from hvdrun.tensorflow._stablehlo import Layout
from hvdrun.tensorflow._state import SET_POSITION, SET_SIZE, State


class Buffers:
    """If a row count is unknown when tracing, XLA may know only an upper bound for it.

    A custom call takes no such array, so it gets the padded one and a count of the rows in use.
    """

    def __init__(self, call: Call, tensors: Sequence[tf.Tensor], state: State) -> None:
        self._call = call
        self._tensors = tensors
        self._moves_rows = call.operation.kind in xla.MOVES_ROWS
        inputs = [self._with_known_rank(tensor) for tensor in tensors]
        input_rows = [rows_of(tensor) for tensor in inputs]
        self._rows = call.rows or [self._expected_rows(rows, state) for rows in input_rows]

        self._has_counts = (
            call.operation.kind == ALLTOALL
            or call.fit is not Fit.EXACT
            or any(tf.is_tensor(rows) for rows in [*input_rows, *(call.rows or ())])
        )
        counts = []
        if self._has_counts:
            parts = [tf.stack([*input_rows, *self._rows])]
            if call.splits is not None:
                parts.append(tf.reshape(call.splits, [-1]))
            elif call.operation.kind == ALLTOALL:
                parts.append(tf.zeros([state.fact(SET_SIZE)], tf.int32))
            counts.append(tf.concat(parts, 0))
        markers = [padded(tf.fill([rows, 0], 0)) for rows in self._rows if self._moves_rows]
        self.layout = Layout([padded(tensor) for tensor in inputs], markers, counts)

    def spec(self, wave: int = 0) -> str:
        return xla.encode(
            self._call.operation,
            queue_repeats=True,
            has_splits=self._call.splits is not None,
            tensors=len(self._tensors),
            has_counts=self._has_counts,
            bounded=self._call.fit is not Fit.EXACT,
            wave=wave,
        )

    def read(self, arrays: Sequence[tf.Tensor]) -> Outcome:
        """Takes the results and the counts that the done returned."""
        count = len(self._tensors)
        results = []
        for i, (tensor, rows) in enumerate(zip(self._tensors, self._rows, strict=True)):
            result, fit = arrays[i], self._call.fit
            if result.shape.rank and fit is Fit.PADDED:
                result = _zeros_from(result, arrays[-1][count + i])
            if result.shape.rank and self._has_counts and tf.is_tensor(rows):
                result = _first_rows(result, rows)
            if tensor.shape.rank is None:
                shape = tf.shape(tensor)
                shape = tf.concat([[rows], shape[1:]], 0) if self._moves_rows else shape
                result = tf.reshape(result, shape)
            if result.shape.rank != 0 and fit is Fit.BOUNDED:
                result = _internals.xla_set_dynamic_dimension_size(result, 0, arrays[-1][count + i])
            results.append(result)
        if self._call.operation.kind == ALLTOALL:
            return Outcome(arrays[-1][2 * count :], results)
        return Outcome(tf.zeros([0], tf.int32), results)

    def _with_known_rank(self, tensor: tf.Tensor) -> tf.Tensor:
        if tensor.shape.rank is not None:
            return tensor
        if not self._moves_rows:
            return tf.reshape(tensor, [-1])
        shape = tf.shape(tensor)
        return tf.reshape(tensor, [shape[0], tf.reduce_prod(shape[1:])])

    def _expected_rows(self, rows: int | tf.Tensor, state: State) -> int | tf.Tensor:
        kind = self._call.operation.kind
        if kind == ALLGATHER:
            return rows * state.fact(SET_SIZE)
        if kind == REDUCESCATTER:
            # A rank outside the set still needs valid shapes, to reach the runtime's error.
            size = tf.maximum(state.fact(SET_SIZE), 1)
            return (rows + size - 1 - tf.maximum(state.fact(SET_POSITION), 0)) // size
        return rows


def padded(tensor: tf.Tensor) -> tf.Tensor:
    """The tensor, padded to XLA's upper bound on its rows."""
    if tensor.shape.rank == 0 or tensor.shape[0] is not None:
        return tensor
    whole = _internals.xla_remove_dynamic_dimension_size(tensor, 0)
    whole.set_shape(tensor.shape)
    return whole


def _zeros_from(tensor: tf.Tensor, row: tf.Tensor) -> tf.Tensor:
    is_used = tf.range(rows_of(tensor)) < row
    is_used = tf.reshape(is_used, [-1] + [1] * (tensor.shape.rank - 1))
    return tf.where(is_used, tensor, tf.zeros([], tensor.dtype))


def _first_rows(tensor: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
    """Unlike setting the size, this gives XLA a static shape if `rows` turns out constant."""
    return tf.slice(tensor, [0] * tensor.shape.rank, tf.concat([[rows], tf.shape(tensor)[1:]], 0))
