import pytest

from tests.support.launches import ClusterSite


@pytest.fixture
def remote(cluster):
    return ClusterSite(cluster)


@pytest.fixture(params=["local", pytest.param("remote", marks=pytest.mark.cluster)])
def site(request):
    """Both of the above in turn."""
    return request.getfixturevalue(request.param)
