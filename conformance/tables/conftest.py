import pytest

from harness.spark import spark_session, use_catalog


@pytest.fixture(scope="session")
def shared_spark(tmp_path_factory):
    with spark_session(tmp_path_factory.mktemp("spark")) as session:
        yield session


@pytest.fixture
def spark(shared_spark, lake):
    """Spark, with this test's warehouse as its current catalog."""
    use_catalog(shared_spark, lake.server, lake.name)
    return shared_spark
