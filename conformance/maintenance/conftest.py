from contextlib import ExitStack

import pytest

from harness.server import Server
from harness.warehouse import Warehouse


@pytest.fixture(scope="package")
def lake_with(tmp_path_factory):
    """Gives a new warehouse on a server that is shared by the tests which ask for the same settings.

    By default no job starts unasked while a test runs. `day` is in seconds.
    """
    servers = {}

    def lake_with(*, quiet="1h", day=86_400):
        if (quiet, day) not in servers:
            options = {
                "config": f'[maintenance]\nquiet = "{quiet}"',
                "env": {"NUNATAK_DAY": f"{day * 1000:.0f}ms"},
            }
            servers[quiet, day] = running.enter_context(Server(tmp_path_factory.mktemp("server"), **options))
        return Warehouse(servers[quiet, day])

    with ExitStack() as running:
        yield lake_with


@pytest.fixture
def lake(lake_with):
    return lake_with()


@pytest.fixture
def server(lake):
    return lake.server


@pytest.fixture
def s3(lake):
    return lake.s3


@pytest.fixture(params=[2, 3], ids=["v2", "v3"])
def version(request):
    return request.param
