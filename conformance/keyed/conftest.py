import pytest

from harness.server import Server
from harness.warehouse import Warehouse


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    """Runs a job only when it is told to."""
    with Server(tmp_path_factory.mktemp("server"), config='[maintenance]\nquiet = "24h"') as idle:
        yield idle


@pytest.fixture
def lake(server):
    return Warehouse(server)


@pytest.fixture(params=[2, 3], ids=["v2", "v3"])
def version(request):
    return request.param
