import pytest

from clients.driver import running
from harness.catalog import catalog_properties
from harness.environment import isolated_environment
from harness.tools import jars
from harness.warehouse import Warehouse
from java.client import IcebergClient
from java.jvm import java_command, pyspark_jars


@pytest.fixture
def lake(server):
    return Warehouse(server)


@pytest.fixture(scope="package")
def library():
    """One JVM, with no keys in its environment."""
    command = java_command("IcebergClient.java", [*jars("iceberg"), *pyspark_jars("hadoop-client-*")])
    with running(command, isolated_environment()) as driver:
        yield IcebergClient(driver)


@pytest.fixture
def rest_properties(lake):
    return {"type": "rest"} | catalog_properties(lake.server, lake.name)


@pytest.fixture
def java(library, rest_properties):
    with library.connected(rest_properties):
        yield library
