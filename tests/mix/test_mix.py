"""A seeded mix of all operations on 24 ranks and 4 hosts, whose TCP send buffers fill often."""

import pytest

from tests.support.launches import ClusterSite, by_rank

pytestmark = pytest.mark.cluster

BACK_ENDS = {
    "gloo": ("--gloo",),
    "openmpi": ("--mpi", "--env", "HVDRUN_MPIRUN=mpirun.openmpi"),
    "mpich": ("--mpi", "--env", "HVDRUN_MPIRUN=mpirun.mpich"),
}


@pytest.fixture
def run_mix(make_cluster, build_dir):
    site = ClusterSite(make_cluster(4))
    for host in site.cluster.hosts:
        host.shrink_send_buffers()

    def run(back_end, seed, rounds):
        flags = ("-H", site.cluster.host_list(6), "--env", f"HVDRUN_RECORD_DIR={site.folder}")
        job = site.run(*flags, *BACK_ENDS[back_end], build_dir / "tests/mix_worker", seed, rounds)
        verdict = "all results are right, through " + ("Gloo" if back_end == "gloo" else "MPI")
        assert by_rank(job.stdout) == {rank: [verdict] for rank in range(24)}

    yield run
    site.close()


@pytest.mark.parametrize("back_end", BACK_ENDS)
def test_a_short_mix(run_mix, back_end):
    run_mix(back_end, seed=0, rounds=30)


@pytest.mark.full
@pytest.mark.parametrize("seed", range(1, 21))
@pytest.mark.parametrize("back_end", BACK_ENDS)
def test_a_long_mix(run_mix, back_end, seed):
    run_mix(back_end, seed, rounds=100)
