"""`Model.fit` on each back end, beside one process.

test_suites.py runs the wrapper's cases on TensorFlow and JAX.
"""

import pytest

from tests.frameworks.framework_suite import suite
from tests.python.scripts import assert_ok, script
from tests.support.jobs import Layout, across, job_env, local, run_job

BOTH = ["keras_callbacks", "keras_uneven", "keras_drift", "keras_habits", "keras_parts"]
MODULES = {"tensorflow": [*BOTH, "keras_on_tensorflow", "keras_own_steps"], "jax": BOTH}
MODULES["torch"] = [*BOTH, "keras_fit", "keras_on_torch"]
# Elsewhere only one case uses torch.compile. Each module is a job, to keep within the deadline,
# which the many models of keras_habits would outlast.
COMPILED = [
    suite("torch", [name], SUITE_TORCH_COMPILER="aot_eager")
    for name in MODULES["torch"]
    if name != "keras_habits"
]


def cases(*more):
    suites = {name: suite(name, [*own, *more]) for name, own in MODULES.items()}
    return [
        pytest.param(each, case, id=f"{name}-{case}")
        for name, each in suites.items()
        for case in each.cases
    ]


@pytest.mark.parametrize(("owner", "case"), cases())
@pytest.mark.parametrize("layout", [local(2)])
def test_two_ranks(suite_results, layout, owner, case):
    suite_results(owner, layout).check(case)


@pytest.mark.parametrize(("owner", "case"), cases("keras_subsets", "keras_more_habits"))
@pytest.mark.parametrize("layout", [across("gloo", 2, 1, full=True)])
def test_three_ranks_and_more_habits(suite_results, layout, owner, case):
    suite_results(owner, layout).check(case)


@pytest.mark.parametrize(
    ("owner", "case"), [pytest.param(s, case, id=case) for s in COMPILED for case in s.cases]
)
@pytest.mark.parametrize("layout", [local(2, full=True)])
def test_torch_compile(suite_results, layout, owner, case):
    suite_results(owner, layout).check(case)


def test_keras_on_torch_needs_neither_tensorflow_nor_jax(tmp_path, clean_env):
    command = script(
        tmp_path,
        """
        sys.modules.update(tensorflow=None, jax=None)  # Importing them now fails.
        import horovod.keras as hvd
        import keras

        hvd.init()
        model = keras.Sequential([keras.Input([1]), keras.layers.Dense(1, None, False, "zeros")])
        model.compile(hvd.DistributedOptimizer(keras.optimizers.SGD(1.0)), lambda _, out: -out)
        x = np.full((2, 1), 1.0 + hvd.rank())
        callbacks = [
            hvd.callbacks.BroadcastGlobalVariablesCallback(0),
            hvd.callbacks.MetricAverageCallback(),
            hvd.elastic.CommitStateCallback(hvd.elastic.KerasState(model)),
        ]
        model.fit(x, x, callbacks=callbacks, verbose=0)
        assert model.get_weights()[0] == 1.5
        """,
    )
    env = job_env(clean_env, {"KERAS_BACKEND": "torch"})
    assert_ok(run_job(command, Layout("local", (2,)), env))
