"""Each framework through a crash of rank 0 and a join: see programs/script.py."""

import os
import re
import signal
import sys

import pytest

from tests.elastic.jobs import NO_RETURN, QUICK_RETURN
from tests.support.jobs import ROOT, Suite, local

full = pytest.mark.full


@pytest.mark.parametrize(
    ("program", "backend"),
    [
        ("torch", ""),
        ("jax", ""),
        ("jax_sampler", ""),
        ("tensorflow", "tensorflow"),
        pytest.param("tensorflow_sampler", "tensorflow", marks=full),
        pytest.param("keras", "tensorflow", marks=full),
        ("keras", "jax"),
        pytest.param("keras", "torch", marks=full),
    ],
)
def test_the_weights_are_those_of_an_undisturbed_run(job, program, backend):
    command = [sys.executable, "-m", f"tests.elastic.programs.with_{program}"]
    flags = ("-np", 2, "--min-np", 1, "--reset-limit", 2, *QUICK_RETURN)
    job.start(*flags, program=command, env={"KERAS_BACKEND": backend})
    assert job.launch.finish().stdout.count("right") == 2
    assert job.changes() == [
        "rank 0 on localhost was killed by SIGKILL; now 1 rank on 1 host",
        "localhost joined; now 2 ranks on 1 host",
    ]


STATES = Suite("tests.elastic.programs.states")


@pytest.mark.parametrize("case", STATES.cases)
@pytest.mark.parametrize("layout", [local(2)])
def test_the_pytorch_state_and_sampler(suite_results, layout, case):
    suite_results(STATES, layout).check(case)


@full
def test_a_tensorflow_1_session_is_restored_and_synced(job):
    script = """
import hvdrun.tensorflow as hvd, tensorflow.compat.v1 as tf
hvd.init()
with tf.Graph().as_default() as graph, tf.Session() as session:
    count = tf.Variable(10.0 * hvd.rank())
    add = count.assign_add(1)
    session.run(tf.global_variables_initializer())
    graph.finalize()
    state = hvd.elastic.TensorFlowState()
    hvd.elastic.run(lambda state: session.run(add))(state)
    assert session.run(count) == 1
    state.restore()
    assert session.run(count) == 0
"""
    job.start("-np", 2, "--min-np", 2, "--reset-limit", 0, program=[sys.executable, "-c", script])
    job.launch.finish()


@full
def test_a_tensorflow_keras_state_is_restored_and_synced(job):
    script = """
import hvdrun.tensorflow as hvd, keras, numpy as np
hvd.init()
model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)])
optimizer = keras.optimizers.SGD(momentum=0.9)
state = hvd.elastic.TensorFlowKerasState(model, optimizer, step=0)
variables = [*model.weights, *optimizer.momentums, optimizer.iterations]

def fill(value):
    state.step = value
    for variable in variables:
        variable.assign(np.full(variable.shape, value, variable.dtype))

def values():
    return {state.step, *(x for variable in variables for x in variable.numpy().flat)}

fill(1 + hvd.rank())
state.commit()
fill(7)
state.restore()
assert values() == {1 + hvd.rank()}, values()
state.sync()
assert values() == {1}, values()
"""
    program = [sys.executable, "-c", script]
    flags = ("-np", 2, "--min-np", 2, "--reset-limit", 0)
    job.start(*flags, program=program, env={"KERAS_BACKEND": "tensorflow"}).launch.finish()


@full
def test_the_example_survives_the_loss_of_rank_0(job):
    program = [sys.executable, ROOT / "examples/pytorch_elastic.py", "--epochs", 60]
    job.start("-np", 2, "--min-np", 1, *NO_RETURN, program=program).launch.wait_for(" of 2", 2)
    os.kill(int(re.search(r"process (\d+) is rank 0", job.launch.stdout)[1]), signal.SIGKILL)
    assert float(re.search(r"accuracy: (\S+)% on 1 ", job.launch.finish().stdout)[1]) >= 95
