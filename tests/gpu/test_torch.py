"""What the doubles alone can show of hvdrun.torch: its buckets, and whose memory it uses."""

import pytest

from tests.support.jobs import Layout, Suite, local, run_suite

TRAINING = "tests.gpu.suites.torch_bucketed_training"
VARIABLES = {"HOROVOD_DYNAMIC_PROCESS_SETS": "1", "DOUBLE_GPU_MEMORY_MB": "512"}
ON_DOUBLES = Suite(
    "tests.gpu.suites.torch_buckets",
    "tests.gpu.suites.torch_memory",
    "tests.gpu.suites.back_end_streams",
    TRAINING,
    env={**VARIABLES, "SUITE_LOOPS": "12"},
)
LONG_TRAINING = Suite(TRAINING, env=VARIABLES)


@pytest.fixture(scope="module")
def on_doubles(gpu_env, tmp_path_factory):
    return run_suite(ON_DOUBLES, Layout("local", (2,)), gpu_env, tmp_path_factory.mktemp("torch"))


@pytest.mark.parametrize("case", ON_DOUBLES.cases)
def test_on_doubles(on_doubles, case):
    on_doubles.check(case)


@pytest.mark.parametrize("case", LONG_TRAINING.cases)
@pytest.mark.parametrize("layout", [local(4, full=True)])
def test_training_in_buckets(suite_results, layout, case):
    suite_results(LONG_TRAINING, layout).check(case)
