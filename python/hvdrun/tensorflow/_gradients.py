"""Collectives with Horovod's gradient rules, which are collectives themselves."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from hvdrun.common.operation import (
    ALLGATHER,
    ALLREDUCE,
    ALLTOALL,
    BROADCAST,
    REDUCESCATTER,
    Operation,
    Sum,
)
from hvdrun.tensorflow import _internals, _names, _routes
from hvdrun.tensorflow._call import Call, Fit, Outcome, rows_of
from hvdrun.tensorflow._state import RANK, SET_POSITION, SET_SIZE, State


def collective(call: Call, values: Sequence[Any]) -> Outcome:
    """Runs `call`, whose operation has the user's name with its scope, or none."""
    tensors = [tf.convert_to_tensor(value) for value in values]
    if not tensors:
        return Outcome(tf.zeros([0], tf.int32), [])
    state = State(call.operation.process_set_id)
    named = call._replace(operation=_names.for_runtime(call.operation, state))
    chosen = [i for i, t in enumerate(tensors) if t.dtype.is_floating or t.dtype.is_complex]
    if not chosen or (tf.executing_eagerly() and not _internals.could_possibly_record()):
        return _routes.run(named, tensors, state)

    @tf.custom_gradient
    def differentiable(*inputs: tf.Tensor) -> tuple[list[tf.Tensor], Any]:
        received, results = _routes.run(named, [tf.stop_gradient(t) for t in inputs], state)

        def gradient(_: Any, *upstream: Any) -> list[tf.Tensor | None]:
            grads = [
                tf.zeros_like(results[i])
                if upstream[i] is None
                else tf.convert_to_tensor(upstream[i])
                for i in chosen
            ]
            rule = _Rule(call, [inputs[i] for i in chosen], received)
            found = dict(zip(chosen, _RULES[call.operation.kind](rule, grads), strict=True))
            for i, grad in found.items():
                grad.set_shape(inputs[i].shape)
            return [found.get(i) for i in range(len(inputs))]

        return [received, *results], gradient

    received, *results = differentiable(*tensors)
    return Outcome(received, results)


def table_of_members(
    numbers: Sequence[Any], process_set_id: int | None, name: str | None = None
) -> tf.Tensor:
    """A row of int32 `numbers` from each member. Unlike an allgather, it has zeros for a member
    that has joined."""
    state = State(process_set_id)
    place = tf.one_hot(state.fact(SET_POSITION), state.fact(SET_SIZE), dtype=tf.int64)
    # In int64, since TensorFlow keeps int32 tensors on the host even when XLA would use the GPU.
    own = place[:, None] * tf.cast(tf.stack(numbers), tf.int64)
    call = Call(Operation(ALLREDUCE, name, process_set_id, Sum))
    return tf.cast(collective(call, [own]).results[0], tf.int32)


class _Rule:
    """Turns the gradients of one call's results into those of its inputs."""

    def __init__(self, call: Call, inputs: list[tf.Tensor], received: tf.Tensor) -> None:
        self._call = call
        self._inputs = inputs
        self._received = received
        self._name = call.operation.name and f"{call.operation.name}.grad"

    def allreduce(self, grads: list[tf.Tensor]) -> list[tf.Tensor]:
        return self._run(Call(self._call.operation._replace(name=self._name)), grads)

    def allgather(self, grads: list[tf.Tensor]) -> list[tf.Tensor]:
        rows = [rows_of(tensor) for tensor in self._inputs]
        name = self._name and f"{self._name}.rows"
        table = table_of_members(rows, self._call.operation.process_set_id, name)
        is_before = tf.range(tf.shape(table)[0]) < self._fact(SET_POSITION)
        offsets = tf.reduce_sum(table * tf.cast(is_before, tf.int32)[:, None], axis=0)
        averages = self._run(Call(self._operation(ALLREDUCE)), grads)
        return [
            tf.slice(
                average,
                tf.one_hot(0, tf.rank(tensor), dtype=tf.int32) * offsets[i],
                tensor.shape if tensor.shape.is_fully_defined() else tf.shape(tensor),
            )
            for i, (tensor, average) in enumerate(zip(self._inputs, averages, strict=True))
        ]

    def broadcast(self, grads: list[tf.Tensor]) -> list[tf.Tensor]:
        is_root = tf.equal(self._fact(RANK), self._call.operation.peer)
        averages = self._run(Call(self._operation(ALLREDUCE)), grads)
        return [tf.where(is_root, average, tf.zeros_like(average)) for average in averages]

    def alltoall(self, grads: list[tf.Tensor]) -> list[tf.Tensor]:
        # Rows beyond the sum of the splits were not sent, and get zeros.
        rows = [rows_of(self._inputs[0])]
        return self._run(Call(self._operation(ALLTOALL), self._received, rows, Fit.PADDED), grads)

    def reducescatter(self, grads: list[tf.Tensor]) -> list[tf.Tensor]:
        operation = self._call.operation
        if operation.reduction == Sum:
            grads = [grad * tf.cast(self._fact(SET_SIZE), grad.dtype) for grad in grads]
        if (factor := operation.prescale * operation.postscale) != 1:
            grads = [grad * factor for grad in grads]
        rows = [rows_of(tensor) for tensor in self._inputs]
        return self._run(Call(self._operation(ALLGATHER), rows=rows), grads)

    def _operation(self, kind: int) -> Operation:
        return Operation(kind, self._name, self._call.operation.process_set_id)

    def _fact(self, index: int) -> tf.Tensor:
        return State(self._call.operation.process_set_id).fact(index)

    def _run(self, call: Call, tensors: list[tf.Tensor]) -> list[tf.Tensor]:
        return collective(call, tensors).results


_RULES = {
    ALLREDUCE: _Rule.allreduce,
    ALLGATHER: _Rule.allgather,
    BROADCAST: _Rule.broadcast,
    ALLTOALL: _Rule.alltoall,
    REDUCESCATTER: _Rule.reducescatter,
}
