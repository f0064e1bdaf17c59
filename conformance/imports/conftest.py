import pytest

from harness.server import Server
from harness.warehouse import Warehouse
from imports.landing import Landing


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    """No maintenance job starts unasked on it."""
    with Server(tmp_path_factory.mktemp("server"), config='[maintenance]\nquiet = "1h"') as shared:
        yield shared


@pytest.fixture
def s3(server):
    return server.client("s3")


@pytest.fixture
def landing(lake):
    return Landing(lake)


@pytest.fixture
def own_landing(new_server):
    """On a server that the test may stop."""
    return Landing(Warehouse(new_server(config='[maintenance]\nquiet = "1h"')))
