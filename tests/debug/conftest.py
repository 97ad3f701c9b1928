import pytest

from tests.support.launches import ClusterSite


@pytest.fixture
def remote(cluster):
    return ClusterSite(cluster)
