import pytest

from harness.server import Server
from harness.warehouse import Warehouse
from maintenance.table import Table
from pull.command import Pull
from tiers.proxy import Proxy


@pytest.fixture(scope="package")
def origin(tmp_path_factory):
    """The server that is pulled from. No job starts there unasked."""
    with Server(tmp_path_factory.mktemp("origin"), config='[maintenance]\nquiet = "24h"') as server:
        yield server


@pytest.fixture
def old(origin):
    return Warehouse(origin)


@pytest.fixture
def source(old):
    return Table.create(old)


@pytest.fixture
def copy(lake):
    return Table(lake)


@pytest.fixture
def pull(old, lake):
    return Pull(old, lake)


@pytest.fixture
def proxy(origin, pull):
    """The source's files are read through it."""
    with Proxy(origin.port) as running:
        pull.options["--s3-endpoint"] = f"http://127.0.0.1:{running.port}"
        yield running
