import pytest

from harness.spark import use_catalog


@pytest.fixture
def spark(shared_spark, lake):
    """Spark, with this test's warehouse as its current catalog."""
    use_catalog(shared_spark, lake.server, lake.name)
    return shared_spark
