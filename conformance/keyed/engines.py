"""Points written by Spark, and the same questions put to Spark, DuckDB and PyIceberg."""

import re

import duckdb
from pyspark.sql import SparkSession

from harness.duck import duckdb_on_catalog
from harness.spark import spark_rows, use_catalog
from harness.warehouse import NAMESPACE, Warehouse

ENGINES = ("Spark", "DuckDB", "PyIceberg")
# In integers, so that the order of the rows does not matter. Each coordinate is tied to its id.
FINGERPRINT = """count(*), sum(id), sum(CAST(floor(lat * 1048576) AS BIGINT) * (id % 1009)),
    sum(CAST(floor(lon * 1048576) AS BIGINT) * (id % 1013))"""


class Engines:
    """Tables are named within the warehouse's namespace. Conditions are in SQL that all three read."""

    def __init__(self, lake: Warehouse, spark: SparkSession) -> None:
        self.lake, self.spark = lake, spark
        use_catalog(spark, lake.server, lake.name, cached=False)

    def write_points(self, name: str, rows: int, files: int, properties: dict[str, str]) -> None:
        """Spread evenly over the globe, in random order."""
        listed = ", ".join(f"'{key}' = '{value}'" for key, value in properties.items())
        self.spark.sql(f"""
            CREATE TABLE {NAMESPACE}.{name} USING iceberg {f"TBLPROPERTIES ({listed})" if listed else ""} AS
            SELECT id, rand(1) * 180 - 90 AS lat, rand(1000001) * 360 - 180 AS lon
            FROM range(0, {rows}, 1, {files})""")

    def fingerprints(self, name: str, condition: str = "id >= 0") -> dict[str, tuple[int, ...]]:
        query = f"SELECT {FINGERPRINT} FROM {{}} WHERE {condition}"
        scan = self.lake.catalog.load_table((NAMESPACE, name)).scan(row_filter=condition)
        with duckdb_on_catalog(self.lake.server, self.lake.name) as duck, duckdb.connect() as adder:
            adder.register("scanned", scan.to_arrow())
            answers = [
                spark_rows(self.spark, query.format(f"{NAMESPACE}.{name}")),
                duck.execute(query.format(f"lake.{NAMESPACE}.{name}")).fetchall(),
                adder.execute(f"SELECT {FINGERPRINT} FROM scanned").fetchall(),
            ]
        return {engine: tuple(rows[0]) for engine, rows in zip(ENGINES, answers, strict=True)}

    def files_opened(self, name: str, condition: str) -> dict[str, int]:
        """As each engine reports it."""
        frame = self.spark.sql(f"SELECT id FROM {NAMESPACE}.{name} WHERE {condition}")
        frame.collect()
        scan_node = frame._jdf.queryExecution().executedPlan().collectLeaves().head()
        by_spark = scan_node.metrics().apply("resultDataFiles").value()
        with duckdb_on_catalog(self.lake.server, self.lake.name) as duck:
            query = f"EXPLAIN ANALYZE SELECT id FROM lake.{NAMESPACE}.{name} WHERE {condition}"
            [by_duckdb] = re.findall(r"Total Files Read: (\d+)", duck.execute(query).fetchall()[0][1])
        tasks = self.lake.catalog.load_table((NAMESPACE, name)).scan(row_filter=condition).plan_files()
        return dict(zip(ENGINES, [int(by_spark), int(by_duckdb), len(list(tasks))], strict=True))
