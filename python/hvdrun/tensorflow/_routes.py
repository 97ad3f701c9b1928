"""Runs a collective in the way that suits its context: eager, a graph, or XLA."""

import functools
from collections.abc import Sequence

import tensorflow as tf

from hvdrun.common import job, xla
from hvdrun.common.operation import ALLREDUCE, BROADCAST, REDUCESCATTER, Operation
from hvdrun.tensorflow import _internals, _library, _stablehlo
from hvdrun.tensorflow._buffers import Buffers
from hvdrun.tensorflow._call import Call, Fit, Outcome
from hvdrun.tensorflow._order import Order, Wave
from hvdrun.tensorflow._state import State

# The kinds whose results have shapes that each rank can tell alone. Only these have
# uncompiled kernels for GPUs, since the memory for a result is taken when the collective starts.
_STAY_ON_GPU = (ALLREDUCE, BROADCAST, REDUCESCATTER)


def run(call: Call, tensors: Sequence[tf.Tensor], state: State) -> Outcome:
    """Records no gradient."""
    is_eager = tf.executing_eagerly()
    if not is_eager and _internals.is_always_compiled(tf.compat.v1.get_default_graph()):
        outcome = _compiled(call, tensors, state)
    elif is_eager:
        return _eager(call, tensors)
    else:
        outcome = _in_graph(call, tensors, state)

    outcome.received.set_shape([None])
    for tensor, result in zip(tensors, outcome.results, strict=True):
        if call.operation.kind not in xla.MOVES_ROWS:
            result.set_shape(tensor.shape)
        elif tensor.shape.rank:
            result.set_shape([None, *tensor.shape[1:]])
    return outcome


def prepare_memory(tensors: Sequence[tf.Tensor]) -> list[tf.Tensor]:
    """Under XLA, avoids most page faults for these tensors. Returns control dependencies."""
    if tf.executing_eagerly() or _library.xla_error:
        return []
    if not _internals.is_always_compiled(tf.compat.v1.get_default_graph()):
        return []
    sizes = ((tensor.shape.num_elements() or 0) * tensor.dtype.size for tensor in tensors)
    return _stablehlo.prepare_memory(sum(sizes))


def _eager(call: Call, tensors: Sequence[tf.Tensor]) -> Outcome:
    if not job.is_loaded():
        raise tf.errors.FailedPreconditionError(None, None, job.NOT_INITIALIZED)
    spec = _eager_spec(call.operation, call.splits is not None)
    op = _library.ops.hvdrun_collective
    # TensorFlow would move even a CPU tensor to the GPU, if the op had a kernel there.
    if call.operation.kind in _STAY_ON_GPU and _are_on_gpu(tensors):
        op = _library.ops.hvdrun_gpu_collective
    try:
        return Outcome(*op(*_arguments(call), tensors, spec))
    except tf.errors.CancelledError as error:
        cancelled = error
    # Outside the except block, so that the handler's exception is shown alone.
    _library.raise_from_signal_handler()
    raise cancelled


def _are_on_gpu(tensors: Sequence[tf.Tensor]) -> bool:
    return all("GPU" in tensor.device for tensor in tensors)


@functools.lru_cache(maxsize=1024)
def _eager_spec(operation: Operation, has_splits: bool) -> str:
    return xla.encode(operation, has_splits=has_splits)


def _arguments(call: Call) -> tuple[tf.Tensor | int, tf.Tensor | int]:
    padded_rows = call.rows[0] if call.rows and call.fit is Fit.PADDED else 0
    return 0 if call.splits is None else call.splits, padded_rows


def _compiled(call: Call, tensors: Sequence[tf.Tensor], state: State) -> Outcome:
    if _library.xla_error:
        raise RuntimeError(f"collectives cannot be compiled: {_library.xla_error}")
    buffers = Buffers(call, tensors, state)
    # Even for tensors from elsewhere, these new ops show the control dependencies in force.
    layout = tf.nest.map_structure(tf.identity, buffers.layout)
    order = Order.of_default_graph()
    if order.wave is None or not order.wave.admits(tf.nest.flatten(layout), state):
        order.wave = Wave(order.load(state))
    wave = order.wave

    spec = buffers.spec(wave.number)
    token, *started = _stablehlo.start(spec, wave.start_token, layout)
    token, *arrays = _stablehlo.done(spec, wave.started(token), started, layout)
    with tf.control_dependencies([order.store(state, token)]):
        arrays = [tf.identity(array) for array in arrays]
    wave.awaited(token, arrays)
    return buffers.read(arrays)


def _in_graph(call: Call, tensors: Sequence[tf.Tensor], state: State) -> Outcome:
    """A function's graph may be compiled later, as part of its caller, so it gets both forms."""
    in_function = _internals.is_function(tf.compat.v1.get_default_graph())
    is_compilable = in_function and not _library.xla_error
    is_ordered = state.token is not None
    order = Order.of_default_graph()
    spec = xla.encode(
        call.operation,
        queue_repeats=is_ordered,
        has_splits=call.splits is not None,
        compilable=is_compilable,
    )
    start, done = _library.ops.hvdrun_start, _library.ops.hvdrun_done
    if call.operation.kind in _STAY_ON_GPU:  # TensorFlow places these on a GPU if it has one.
        start, done = _library.ops.hvdrun_gpu_start, _library.ops.hvdrun_gpu_done
    token = order.load(state) if is_ordered else 0
    token, ticket, is_compiled = start(token, 0, 1, *_arguments(call), tensors, spec)
    token.set_shape([])
    is_compiled.set_shape([])
    stand_in = Outcome(tf.constant(0), [tf.zeros([], tensor.dtype) for tensor in tensors])

    def compiled() -> tuple[tf.Tensor, Outcome]:
        buffers = Buffers(call, tensors, state)
        begun, *started = _stablehlo.start(buffers.spec(), token, buffers.layout)
        ended, *arrays = _stablehlo.done(buffers.spec(), begun, started, buffers.layout)
        return ended, buffers.read(arrays)

    # XLA sees a constant index, and compiles only that branch. With one switch instead of two,
    # the next start would have to wait for this done.
    next_token = token
    if is_compilable:
        branches = [lambda: (token, stand_in), compiled]
        next_token, from_xla = _internals.opaque_switch(is_compiled, branches)
    with tf.control_dependencies([order.store(state, next_token)] if is_ordered else []):
        native = Outcome(*done(ticket, *stand_in))
    for op in (ticket.op, native.received.op):
        _internals.run_independently(op)
        # In a cluster, an uneven allgather would need a bound that the user had no reason to give.
        _internals.keep_out_of_clusters(op)
    if not is_compilable:
        return native
    outcome: Outcome = _internals.opaque_switch(is_compiled, [lambda: native, lambda: from_xla])
    return outcome
