import pytest

from harness.server import Server
from harness.warehouse import Warehouse
from java.generic_rows import GenericRows
from spark_maintenance.table import SparkTable


@pytest.fixture(scope="package")
def spark(shared_spark):
    return shared_spark


@pytest.fixture(scope="session")
def java(shared_spark, tmp_path_factory):
    """Loaded once: py4j knows a class by its name, and would mix up a second copy with the first."""
    return GenericRows(shared_spark, tmp_path_factory.mktemp("classes"))


@pytest.fixture(scope="package")
def idle_server(tmp_path_factory):
    """Compacts only when it is told to."""
    with Server(tmp_path_factory.mktemp("server"), config='[maintenance]\nquiet = "24h"') as server:
        yield server


@pytest.fixture
def lake(idle_server):
    return Warehouse(idle_server)


@pytest.fixture
def table(lake, spark):
    return SparkTable(lake, spark)
