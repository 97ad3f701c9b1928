"""The umask and resource limits of a rank on another host."""

import resource

import pytest

from tests.support.cluster_files import GUEST
from tests.support.doubles import FakeSystem
from tests.support.launches import ClusterSite, by_rank

pytestmark = pytest.mark.cluster

# Root may be able to raise a hard limit.
HOST = ("-H", f"{GUEST}@node1:1")
SHOW = ("bash", "-c", "echo $(umask) $(ulimit -Ss) $(ulimit -Sn) $(ulimit -Sl) $(ulimit -St)")


def after(commands):
    """A prefix that starts the launcher from a shell that has run these commands."""
    return ["bash", "-ec", f'{commands}; exec "$@"', "bash"]


@pytest.fixture
def site(make_cluster):
    return ClusterSite(make_cluster(1))


def limit_logins(site, **limits):
    for name, pair in limits.items():
        resource.prlimit(site["node1"].sshd_pid, getattr(resource, f"RLIMIT_{name}"), pair)


def test_ranks_get_the_umask_and_higher_limits_but_not_a_login_nodes_caps(site):
    limit_logins(site, STACK=(1 << 23, 1 << 26), NOFILE=(1024, 4096), MEMLOCK=(1 << 16, 1 << 16))
    prefix = after("umask 027; ulimit -Ss 32768; ulimit -n 3000; ulimit -l 16; ulimit -t 600")
    job = site.run(*HOST, *SHOW, prefix=prefix)
    assert (by_rank(job.stdout), job.stderr) == ({0: ["0027 32768 3000 64 unlimited"]}, "")


def test_core_files_follow_the_launcher_both_ways(site):
    for host, launcher in [(0, 8), (1 << 20, 0)]:
        limit_logins(site, CORE=(host, 1 << 20))
        job = site.run(*HOST, "bash", "-c", "ulimit -Sc", prefix=after(f"ulimit -Sc {launcher}"))
        assert by_rank(job.stdout) == {0: [str(launcher)]}


def test_a_lower_hard_limit_is_named_by_a_job_an_elastic_job_and_the_check(site):
    limit_logins(site, STACK=(1 << 23, 1 << 23))
    fault = "the hard limit on stack size (ulimit -s) is 8192, but the launcher has 32768"
    options = {"prefix": after("ulimit -Ss 32768"), "status": 2}
    job = site.run(*HOST, "echo", **options)
    assert (job.headline(), job.stdout) == (f"on node1, {fault}", "")
    assert fault in site.run(*HOST, "--min-np", 1, "echo", **options).stderr
    assert f"error: node1: {fault}" in site.run("check", *HOST, **options).stdout


def test_limits_that_differ_between_healthy_hosts_refuse_nothing(site):
    limit_logins(site, NPROC=(4096, 4096), MEMLOCK=(1 << 14, 1 << 14))
    assert site.run(*HOST, "true").stderr == ""
    system = FakeSystem(site.folder / "root")
    system.write("/sys/class/infiniband/mlx5_0")
    job = site.run(*HOST, "true", env={"HVDRUN_PROBE_ROOT": system.root}, status=2)
    assert "locked memory (ulimit -l) is 16, but" in job.stderr


@pytest.mark.parametrize(
    ("login", "env"),
    [
        pytest.param(("SetEnv SLURM_JOB_ID=7",), {}, id="scheduler"),
        pytest.param((), {"K_MPI_JOB_ROLE": "launcher"}, id="pod"),
    ],
)
def test_the_limits_that_a_scheduler_or_a_pod_gave_the_agent_hold(make_cluster, login, env):
    site = ClusterSite(make_cluster(1, sshd_config=login))
    limit_logins(site, STACK=(1 << 22, 1 << 23))
    job = site.run(*HOST, *SHOW, prefix=after("umask 027; ulimit -Ss 32768"), env=env)
    assert by_rank(job.stdout)[0][0].startswith("0027 4096 ")
