"""The table `sales.events` of one warehouse, as Spark writes it and as Spark and DuckDB read it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pyspark.sql import SparkSession

from harness.duck import duckdb_on_catalog
from harness.spark import spark_rows, use_catalog
from harness.warehouse import Warehouse

MERGE_ON_READ = {f"write.{command}.mode": "merge-on-read" for command in ("delete", "update", "merge")}
DATA, POSITION_DELETES, EQUALITY_DELETES = range(3)
# As text, rows can be compared although they hold NaN, maps or years that Python cannot convert.
EXACT_JSON = """to_json(struct(*), map(
    'ignoreNullFields', 'false',
    'timestampFormat', 'yyyy-MM-dd HH:mm:ss.SSSSSS',
    'timestampNTZFormat', 'yyyy-MM-dd HH:mm:ss.SSSSSS'))"""


@dataclass(frozen=True)
class File:
    content: int
    path: str
    format: str
    spec_id: int
    records: int
    sort_order_id: int | None


class SparkTable:
    """Makes the warehouse Spark's current catalog. In SQL, `{t}` stands for the table."""

    def __init__(self, lake: Warehouse, spark: SparkSession) -> None:
        self.lake = lake
        self.spark = spark
        use_catalog(spark, lake.server, lake.name, cached=False)

    def sql(self, statement: str) -> list[tuple[Any, ...]]:
        return spark_rows(self.spark, statement.replace("{t}", "sales.events"))

    def create(self, columns: str, properties: Mapping[str, object] = {}, partitioned_by: str = "") -> None:
        partitioning = f"PARTITIONED BY ({partitioned_by})" if partitioned_by else ""
        settings = _properties({"format-version": 2, **properties})
        self.sql(f"CREATE TABLE {{t}} ({columns}) {partitioning} {settings}")

    def alter(self, *changes: str) -> None:
        for change in changes:
            self.sql(f"ALTER TABLE {{t}} {change}")

    def set(self, properties: Mapping[str, object]) -> None:
        self.alter(f"SET {_properties(properties)}")

    def insert(self, query: str) -> None:
        """Commits one file to each partition that the rows fall in."""
        self.sql(f"INSERT INTO {{t}} SELECT /*+ COALESCE(1) */ * FROM ({query})")

    def ids(self, where: str = "true") -> list[int]:
        return sorted(value for (value,) in self.sql(f"SELECT id FROM {{t}} WHERE {where}"))

    def metadata(self) -> Any:
        return self.lake.rest.get("namespaces/sales/tables/events")["metadata"]

    def files(self) -> list[File]:
        columns = "content, file_path, file_format, spec_id, record_count, sort_order_id"
        return [File(*row) for row in self.sql(f"SELECT {columns} FROM {{t}}.files")]

    def formats(self, content: int) -> list[str]:
        """One entry for each live file of this kind."""
        return sorted(file.format for file in self.files() if file.content == content)

    def spark_text(self) -> list[str]:
        return sorted(text for (text,) in self.sql(f"SELECT {EXACT_JSON} FROM {{t}}"))

    def duckdb(self, query: str) -> list[tuple[Any, ...]]:
        with duckdb_on_catalog(self.lake.server, self.lake.name) as duck:
            duck.execute("SET TimeZone = 'UTC'; USE lake.sales")
            return duck.execute(query.replace("{t}", "events")).fetchall()

    def duckdb_text(self, name: str = "events") -> list[str]:
        return sorted(text for (text,) in self.duckdb(f"SELECT whole::VARCHAR FROM {name} AS whole"))


def _properties(properties: Mapping[str, object]) -> str:
    pairs = ", ".join(f"'{name}' = '{value}'" for name, value in properties.items())
    return f"TBLPROPERTIES ({pairs})"
