"""The exit status of a job that ends while its replicas are apart."""

import pytest

from tests.python.scripts import assert_ok, script
from tests.support.jobs import Layout, run_job

LOCAL = Layout("local", (2,))
MESSAGE = "the ranks are training different models: weight on rank 1 differs from rank 0"
# What every framework's optimizer does after a step, without the seconds that importing one takes.
APART = """
from hvdrun.common import drift
hvd.init()
check = drift.DriftCheck("drift", hvd.global_process_set)
check.compare(16, [drift.Parameter("weight", 1e-7)], np.full(drift.WIDTH, hvd.rank()))
"""
FORGOTTEN_BROADCAST = """
import hvdrun.torch, torch

def main():
    torch.manual_seed(hvd.rank())
    model = torch.nn.Linear(3, 1)
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    optimizer = hvdrun.torch.DistributedOptimizer(optimizer, model.named_parameters())
    for _ in range(5):
        optimizer.zero_grad()
        model(torch.ones(3)).backward()
        optimizer.step()

hvd.init()
main()
"""


def test_a_short_script_that_forgot_its_broadcast_fails(env, tmp_path):
    job = run_job(script(tmp_path, FORGOTTEN_BROADCAST), LOCAL, env)
    assert job.returncode == 1 and f"ReplicaDriftError: {MESSAGE}" in job.stderr, job.stderr


@pytest.mark.parametrize(
    "layout",
    [LOCAL, Layout("bare", (2,)), pytest.param(Layout("mpi", (1, 1)), marks=pytest.mark.cluster)],
    ids=str,
)
def test_a_shutdown_during_an_exit_with_0_leaves_the_error_to_the_exit(env, tmp_path, layout):
    text = APART + "try:\n    sys.exit(0)\nfinally:\n    hvd.shutdown()"
    job = run_job(script(tmp_path, text), layout, env)
    assert job.returncode == 1 and MESSAGE in job.stdout + job.stderr
    assert "Traceback" not in job.stdout + job.stderr


def test_a_shutdown_in_an_exit_handler_still_fails_the_job(env, tmp_path):
    text = APART + "import atexit; atexit.register(hvd.shutdown)"
    job = run_job(script(tmp_path, text), LOCAL, env)
    assert job.returncode == 1 and MESSAGE in job.stderr, job.stderr


@pytest.mark.parametrize(("first_goes_on", "status"), [(False, 0), (True, 1)])
def test_a_newer_optimizer_that_agrees_replaces_one_that_has_stopped(
    env, tmp_path, first_goes_on, status
):
    text = f"""
weight = [drift.Parameter("weight", 1e-7)]
newer = drift.DriftCheck("newer", hvd.global_process_set)
if {first_goes_on}:
    check.compare(17, weight, np.full(drift.WIDTH, hvd.rank()), is_extra=True)
newer.compare(16, weight, np.ones(drift.WIDTH))
"""
    job = run_job(script(tmp_path, APART + text), LOCAL, env)
    assert job.returncode == status, job.stderr


def test_a_script_that_fails_keeps_its_own_status_and_error(env, tmp_path):
    job = run_job(script(tmp_path, APART + "sys.exit(3 * (hvd.rank() == 0))"), LOCAL, env)
    assert job.returncode == 3 and MESSAGE not in job.stderr


def test_a_forked_child_does_not_inherit_the_error(env, tmp_path):
    text = """
if os.fork() == 0:
    sys.exit(0)
assert os.wait()[1] == 0
hvd.broadcast_object(None)
"""
    assert_ok(run_job(script(tmp_path, APART + text), LOCAL, env))
