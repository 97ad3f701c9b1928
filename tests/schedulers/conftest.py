import pytest

from tests.schedulers.slurm import Slurm


@pytest.fixture(scope="package")
def slurm_clusters(cluster_available, clean_env):
    """The running Slurms, by their way of tracking processes."""
    running = {}
    yield running
    for each in running.values():
        each.close()


@pytest.fixture
def slurm(request, slurm_clusters, clean_env):
    """An idle Slurm. An indirect parameter chooses its `tracking`."""
    tracking = getattr(request, "param", "linuxproc")
    if tracking not in slurm_clusters:
        slurm_clusters[tracking] = Slurm(clean_env, tracking)
    yield slurm_clusters[tracking]
    slurm_clusters[tracking].reset()
