import pytest

from harness.server import Server
from harness.spark import spark_session
from harness.warehouse import Warehouse
from java.generic_rows import GenericRows
from spark_maintenance.table import SparkTable

pytest.register_assert_rewrite("spark_maintenance.judging")

# With a handful of rows, compiling and re-planning a query take longer than running it.
SMALL_DATA = {
    "spark.sql.adaptive.enabled": "false",
    "spark.sql.codegen.wholeStage": "false",
    "spark.sql.shuffle.partitions": "1",
}


@pytest.fixture(scope="package")
def spark(tmp_path_factory):
    with spark_session(tmp_path_factory.mktemp("spark"), SMALL_DATA) as session:
        yield session


@pytest.fixture(scope="package")
def java(spark, tmp_path_factory):
    return GenericRows(spark, tmp_path_factory.mktemp("classes"))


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
