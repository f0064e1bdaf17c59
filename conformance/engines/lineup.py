"""The engines that start quickly, all on one warehouse."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from pyspark.sql import SparkSession

from engines.frames import PolarsEngine, PyIcebergEngine
from engines.interface import Engine
from engines.sample import Row
from engines.sql import duckdb_engine, spark_engine
from harness.duck import duckdb_on_catalog
from harness.warehouse import NAMESPACE, Warehouse

QUICK_ENGINES = ("spark", "pyiceberg", "duckdb", "polars")


@contextmanager
def quick_engines(lake: Warehouse, spark: SparkSession) -> Iterator[dict[str, Engine]]:
    """The warehouse must be Spark's current catalog."""
    with duckdb_on_catalog(lake.server, lake.name) as duck:
        yield {
            "spark": spark_engine(spark),
            "pyiceberg": PyIcebergEngine(lake.catalog),
            "duckdb": duckdb_engine(duck, NAMESPACE),
            "polars": PolarsEngine(lake.catalog),
        }


def read_by_each(engines: Mapping[str, Engine], table: str, *, from_id: int = 0) -> dict[str, list[Row]]:
    return {name: engine.read(table, from_id=from_id) for name, engine in engines.items()}
