"""Reduces a sparse gradient under XLA, which must know the result's rows when it compiles.

No rank knows then how many slices the others will have. So the result has room to spare, filled
with slices of zeros. If the ranks' slices do not fit, those of each row are summed first.
"""

import tensorflow as tf

from hvdrun.common import arrays
from hvdrun.common.operation import ALLGATHER, Average, Operation, Sum
from hvdrun.common.process_sets import ProcessSet
from hvdrun.tensorflow import _buffers, _host_calls, _internals
from hvdrun.tensorflow._call import Call, Fit
from hvdrun.tensorflow._gradients import collective, table_of_members
from hvdrun.tensorflow._state import SET_SIZE, State
from hvdrun.tensorflow.reductions import divided, grouped_allreduce

_LEAST_ROOM = 4096
# Room for every row of a larger table would cost more than the rest of the step.
_LARGEST_SUMMED_TABLE = 1 << 17


def allreduce(
    slices: tf.IndexedSlices, shape: tf.TensorShape, op: int, process_set: ProcessSet
) -> tf.IndexedSlices:
    """`shape` is that of the variable. It also works outside XLA, beside ranks that use XLA."""
    if op not in (Average, Sum):
        raise NotImplementedError("IndexedSlices can only be summed or averaged")
    set_id = process_set.process_set_id
    table_rows = shape[0] if shape.rank else None
    if table_rows is not None and table_rows > _LARGEST_SUMMED_TABLE:
        table_rows = None
    least_room = max(_LEAST_ROOM, table_rows or _LARGEST_SUMMED_TABLE // 2)

    def room() -> tf.Tensor:
        """Each branch computes it anew, since XLA needs it as a constant."""
        is_compiled = _internals.is_always_compiled(tf.compat.v1.get_default_graph())
        indices = _buffers.padded(slices.indices) if is_compiled else slices.indices
        return tf.maximum(least_room, 2 * State(set_id).fact(SET_SIZE) * tf.shape(indices)[0])

    counts, rooms = tf.unstack(table_of_members([tf.size(slices.indices), room()], set_id), axis=1)
    total = tf.reduce_sum(counts)

    def gathered() -> tuple[tf.Tensor, tf.Tensor]:
        call = Call(Operation(ALLGATHER, None, set_id), rows=[room()] * 2, fit=Fit.PADDED)
        values, indices = collective(call, [slices.values, slices.indices]).results
        if op == Average:
            values = divided(values, State(set_id).fact(SET_SIZE))
        return values, _with_neutral_padding(indices, total)

    def summed() -> tuple[tf.Tensor, tf.Tensor]:
        parts = [slices.values, tf.ones_like(slices.indices, tf.float32)]
        parts = [tf.math.unsorted_segment_sum(part, slices.indices, table_rows) for part in parts]
        sums, uses = grouped_allreduce(parts, op=op, process_set=process_set)
        # The rows in use come first. The others hold zeros.
        order = tf.argsort(tf.cast(uses <= 0, tf.int32), stable=True)
        spare = room() - table_rows
        values = tf.pad(tf.gather(sums, order), [[0, spare]] + [[0, 0]] * (shape.rank - 1))
        used = tf.math.count_nonzero(uses, dtype=tf.int32)
        return values, _with_neutral_padding(tf.pad(tf.cast(order, tf.int64), [[0, spare]]), used)

    # A rank that has joined has no room, and needs none.
    fits = tf.reduce_all(tf.equal(rooms, 0) | (rooms >= total))
    if table_rows is None:
        refusal = _host_calls.HostCall(
            ~fits, _refuse_rows, None, lambda: tf.cast(counts, tf.float64)
        )
        with tf.control_dependencies(_host_calls.run_first([refusal])):
            values, indices = gathered()
    else:
        values, indices = tf.cond(fits, gathered, summed)
    return tf.IndexedSlices(values, indices, slices.dense_shape)


@_host_calls.callable_from_graphs
def _refuse_rows(_: None, counts: arrays.Array) -> None:
    raise ValueError(
        f"the ranks looked up from {counts.min():.0f} to {counts.max():.0f} rows of one large "
        "table, which is more uneven than XLA has room for\n"
        "  Pad the lookups to similar lengths, or pass sparse_as_dense=True to the wrapper."
    )


def _with_neutral_padding(indices: tf.Tensor, used: tf.Tensor) -> tf.Tensor:
    """The padding names a row that is in use, since some optimizers update every row named."""
    is_used = tf.range(tf.shape(indices)[0]) < used
    return tf.where(is_used, indices, tf.reduce_sum(indices[:1]))
