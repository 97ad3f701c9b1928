import pytest

from tests.elastic.jobs import ElasticJob
from tests.support.cluster import DOCKER_DECOY
from tests.support.launches import ClusterSite


@pytest.fixture
def job(local, clean_env):
    """On this machine."""
    return ElasticJob(local, clean_env)


@pytest.fixture
def cluster_job(make_cluster, clean_env):
    """On node1 to node3, each with a decoy interface that leads nowhere."""
    return ElasticJob(ClusterSite(make_cluster(3, decoys=DOCKER_DECOY)), clean_env)
