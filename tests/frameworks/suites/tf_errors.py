"""Mistakes raise Horovod's exceptions in every mode, and leave the job usable."""

import signal

import numpy as np
import pytest
import tensorflow as tf
from hvdrun.common import xla
from hvdrun.tensorflow import _order, _stablehlo

from tests.frameworks.suites.modes import each_mode, fw, hvd, named, without_rank_0
from tests.frameworks.suites.on_tensorflow import compiled, graph

Mismatch, Invalid = tf.errors.FailedPreconditionError, tf.errors.InvalidArgumentError


def refused(mode, error, message, function, shape=(2,), dtype="float32"):
    with named(message), pytest.raises(error, match=message):
        fw.run(mode, function, np.ones(shape, dtype))


def address_of(tensor):
    return np.frombuffer(memoryview(tensor), np.uint8).ctypes.data


def assert_usable(mode):
    assert fw.run(mode, lambda t: hvd.allreduce(t, op=hvd.Sum), np.int32(1)) == hvd.size()


@each_mode
def case_ranks_that_disagree(mode):
    odd = hvd.rank() == 0
    refused(mode, Mismatch, "shape", hvd.allreduce, (2 + odd,))
    refused(mode, Mismatch, "shape", hvd.allgather, (2, 1 + odd))
    refused(mode, Mismatch, "shape", hvd.alltoall, (hvd.size(), 1 + odd))
    refused(mode, Mismatch, "shape", hvd.reducescatter, (hvd.size() + odd,))
    refused(mode, Mismatch, "type", hvd.allreduce, dtype="int32" if odd else "float32")
    refused(mode, Mismatch, "root", lambda t: hvd.broadcast(t, hvd.rank()))
    refused(mode, Mismatch, "reduction", lambda t: hvd.allreduce(t, op=[hvd.Min, hvd.Max][odd]))
    refused(mode, Mismatch, "scale", lambda t: hvd.allreduce(t, prescale_factor=1 + odd))
    refused(mode, Mismatch, "scalar", hvd.allgather, ())
    assert_usable(mode)


@each_mode
def case_bad_arguments(mode):
    size = hvd.size()
    refused(mode, Invalid, "root", lambda t: hvd.broadcast(t, size))
    refused(mode, Invalid, "split", lambda t: hvd.alltoall(t, [1] * (size + 1)), (size + 1,))
    refused(mode, Invalid, "split", lambda t: hvd.alltoall(t, [-1] * size))
    refused(mode, Invalid, "split", lambda t: hvd.alltoall(t, [2] * size))
    refused(mode, Invalid, "int32", lambda t: hvd.alltoall(t, tf.ones(size)))
    refused(mode, Invalid, "rows", hvd.alltoall, (size + 1,))
    refused(mode, Invalid, "scalar", hvd.reducescatter, ())
    refused(mode, Invalid, "process set", lambda t: hvd.size_op(77))
    unknown = hvd.ProcessSet([0])
    refused(mode, Invalid, "process set", lambda t: hvd.allgather(t, process_set=unknown))
    with without_rank_0() as members:
        for function in () if members.included() else (hvd.allreduce, hvd.reducescatter):
            refused(mode, Invalid, "member", lambda t, f=function: f(t, process_set=members))
    assert_usable(mode)


def case_arguments_that_python_refuses():
    one, slices = tf.ones(1), tf.IndexedSlices(tf.ones(1), tf.constant([0]))
    tape = tf.GradientTape()
    for error, message, call in [
        (ValueError, "only op", lambda: hvd.allreduce(one, average=True, op=hvd.Sum)),
        (NotImplementedError, "summed", lambda: hvd.allreduce(slices, op=hvd.Min)),
        (NotImplementedError, "scale", lambda: hvd.allreduce(slices, prescale_factor=2)),
        (NotImplementedError, "op=Sum", lambda: hvd.reducescatter(one, op=hvd.Max)),
        (ValueError, "negative", lambda: hvd.allgather(one, max_rows=-1)),
        (ValueError, "2 bounds for 1", lambda: hvd.grouped_allgather([one], max_rows=[1, 2])),
        (ValueError, "groups", lambda: hvd.DistributedGradientTape(tape, groups=-1)),
        (ValueError, "layers", lambda: hvd.PartialDistributedGradientTape(tape, local_layers=[1])),
        (ValueError, "optimizer", lambda: hvd.DistributedOptimizer("adam")),
        (Invalid, "string", lambda: hvd.broadcast("text", 0)),
        (TypeError, "string", lambda: fw.run("xla", lambda: hvd.broadcast("text", 0))),
    ]:
        with named(message), pytest.raises(error, match=message):
            call()


def case_rows_that_xla_has_no_room_for():
    rows, size = (1 + 1000 * (hvd.rank() == 0),), hvd.size()
    refused("xla", Invalid, "give max_rows", hvd.allgather, rows)
    refused("xla", Invalid, "more than max_rows=3", lambda t: hvd.allgather(t, max_rows=3), rows)
    splits = [1000] * size
    refused(
        "xla",
        Invalid,
        f"{1000 * size} rows, more than max_rows=0",
        lambda t: hvd.alltoall(t, splits, max_rows=0),
        (1000 * size,),
    )
    assert_usable("xla")


def case_one_ranks_bound_fails_that_rank_alone():
    def gather(tensor):
        return hvd.allgather(tensor, max_rows=hvd.size() - (hvd.rank() == 0))

    if hvd.rank() == 0:
        refused("xla", Invalid, "more than max_rows", gather, (1,))
    else:
        assert len(fw.run("xla", gather, np.ones(1, "float32"))) == hvd.size()
    assert_usable("xla")


@each_mode
def case_a_failure_among_calls_in_flight(mode):
    weights = tf.Variable(tf.ones(1 << 20))

    def step(large):
        before, bad = hvd.allreduce(large), hvd.allreduce(large[: 1 + hvd.rank()])
        weights.assign_add(bad[0] * large)
        return before, bad, hvd.allreduce(large + 1)

    function = fw.MODES[mode](step)
    for _ in range(10):
        with pytest.raises(Mismatch, match="shape"):
            function(tf.ones(1 << 20))
    assert tf.reduce_all(weights == 1)
    assert_usable(mode)


@each_mode
def case_a_peer_that_shuts_down_and_a_job_that_has_not_begun(mode):
    step = fw.MODES[mode](hvd.allgather)
    step(tf.ones(1))
    hvd.allgather_object(None)
    if hvd.rank() > 0:
        with pytest.raises(tf.errors.UnknownError, match="rank 0"):
            step(tf.ones(1))
    hvd.shutdown()
    with pytest.raises(Mismatch, match="init"):
        step(tf.ones(1))
    with pytest.raises(ValueError, match="init"):
        hvd.allreduce(tf.ones(1))
    hvd.init()
    assert len(step(tf.ones(1))) == hvd.size()


def case_results_that_tensorflow_refuses_leave_memory_intact():
    """TensorFlow would free the memory of each variable that such a function writes, while the
    variable keeps it. The allocator then gives that memory to other tensors."""
    weight = tf.Variable(1.0)
    inner = graph(lambda tensor: hvd.allreduce(tensor))
    inner(tf.ones(4))

    def in_loop(body):
        parts = (lambda i, _: i < 3), (lambda i, x: (i + 1, body(x * x)))
        return compiled(lambda x: tf.while_loop(*parts, (0, x), maximum_iterations=3)[1])

    def tape_around(function):
        return lambda x: fw.pull_back(function, x, x)

    @compiled
    def returns_a_list(x):
        with hvd.DistributedGradientTape(tf.GradientTape()) as tape:
            loss = weight * x
        return tf.TensorArray(tf.float32, 1).write(0, tape.gradient(loss, weight)).flow

    for function in (
        tape_around(in_loop(hvd.allreduce)),
        tape_around(in_loop(inner)),
        graph(lambda x: returns_a_list(inner(x))),
        returns_a_list,
    ):
        for _ in range(5):
            with pytest.raises(tf.errors.UnimplementedError, match="TensorList crossing"):
                function(tf.ones(4))
            others = [tf.constant(i, tf.int64) + 1 for i in range(200)]
            owned = {address_of(v.value()) for v in hvd.traced_variables() if v.shape == ()}
            assert owned.isdisjoint(map(address_of, others))
    assert_usable("xla")


def case_another_op_fails_between_a_start_and_its_done():
    """XLA frees its buffers at once. The other ranks send their part only after that."""

    def after_the_start_fail():
        token = _order.Order.of_default_graph().wave.start_token
        results = [_stablehlo._Result(None)] * 2
        return _stablehlo._custom_call(xla.DONE_TARGET, "unreadable", [token], [], results)[0]

    @compiled
    def step(tensor):
        total = hvd.allreduce(tensor + 1, op=hvd.Sum)
        # The second start, and so the first done, must come after the failing op.
        return tf.reduce_sum(total), hvd.allreduce(after_the_start_fail())

    zeros = tf.zeros(10 << 20)  # Memory of this size goes back to the system when it is freed.
    for _ in range(3):
        if hvd.rank() == 0:
            with pytest.raises(Invalid, match="unreadable"):
                step(zeros)
        others = [zeros - 7 for _ in range(2)]
        hvd.allgather_object(None)
        if hvd.rank() > 0:
            assert tf.reduce_all(hvd.allreduce(zeros + 1, op=hvd.Sum) == hvd.size())
        assert_usable("eager")
        assert all(tf.reduce_all(other == -7) for other in others)
    assert_usable("xla")


def case_a_signal_handler_interrupts_an_eager_call_which_goes_on():
    def call():
        return hvd.allreduce(tf.ones(100_000), name="interrupted", op=hvd.Sum)

    if hvd.rank() == 0:
        before = signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 1)
        with pytest.raises(KeyboardInterrupt):
            call()
        signal.signal(signal.SIGALRM, before)
    hvd.allgather_object(None)
    if hvd.rank() != 0:
        assert (call().numpy() == hvd.size()).all()
