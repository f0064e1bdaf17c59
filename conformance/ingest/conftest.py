import uuid

import pytest

from harness.server import Server
from harness.warehouse import Warehouse
from ingest.target import ONLY_ON_COMMAND, VERSIONED, Target


@pytest.fixture(scope="package")
def idle_server(tmp_path_factory):
    """No job starts unasked, so every commit and file is a load's. A test may restart it."""
    with Server(tmp_path_factory.mktemp("server"), config=ONLY_ON_COMMAND) as server:
        yield server


@pytest.fixture
def server(idle_server):
    return idle_server


@pytest.fixture(scope="module")
def lake(idle_server):
    return Warehouse(idle_server)


@pytest.fixture
def new_table(lake):
    """Gives a table that does not exist yet, or with `columns` an empty one."""

    def new_table(columns=None, **options):
        name = f"t_{uuid.uuid4().hex[:12]}"
        return Target.create(lake, name, columns, **options) if columns else Target(lake, name)

    return new_table


@pytest.fixture
def table(new_table):
    return new_table()


@pytest.fixture(params=[2, 3], ids=["v2", "v3"])
def version(request):
    return request.param


@pytest.fixture
def versioned(new_table, version):
    """An empty table for the records of `put` and `delete`, in each format."""
    return new_table(VERSIONED, version=version)
