"""Spark, DuckDB and Trino, which differ only in dialect."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from duckdb import DuckDBPyConnection
from pyspark.sql import SparkSession

from engines.sample import PARTITION_COLUMN, SCHEMA, Row
from harness.spark import spark_rows
from harness.trino import Trino


@dataclass(frozen=True)
class SqlEngine:
    run: Callable[[str], list[Row]]
    text_type: str
    timestamp_type: str
    list_type: str
    list_literal: str
    partitioning: str

    def create(self, table: str) -> None:
        columns = ", ".join(f"{name} {kind}" for name, kind in zip(SCHEMA.names, self._types(), strict=True))
        self.run(f"CREATE TABLE {table} ({columns}) {self.partitioning.format(PARTITION_COLUMN)}")

    def insert(self, table: str, rows: list[Row]) -> None:
        values = (", ".join(map(self._literal, row, self._types())) for row in rows)
        self.run(f"INSERT INTO {table} VALUES {', '.join(f'({row})' for row in values)}")

    def delete(self, table: str, row_id: int) -> None:
        self.run(f"DELETE FROM {table} WHERE id = {row_id}")

    def read(self, table: str, *, from_id: int = 0) -> list[Row]:
        return self.run(f"SELECT * FROM {table} WHERE id >= {from_id} ORDER BY id")

    def _types(self) -> list[str]:
        return [
            "bigint",
            self.text_type,
            "decimal(9, 2)",
            "double",
            "date",
            self.timestamp_type,
            self.list_type,
        ]

    def _literal(self, value: Any, kind: str) -> str:
        if isinstance(value, list):
            return self.list_literal.format(", ".join(map(str, value)))
        return f"CAST(NULL AS {kind})" if value is None else f"CAST('{value}' AS {kind})"


def spark_engine(spark: SparkSession) -> SqlEngine:
    def run(statement: str) -> list[Row]:
        # Spark caches a table for 30 seconds, and would miss what other engines commit meanwhile.
        for table in re.findall(r"(?:FROM|INTO) (\S+)", statement):
            spark.sql(f"REFRESH TABLE {table}")
        return spark_rows(spark, statement)

    return SqlEngine(run, "string", "timestamp_ntz", "array<int>", "array({})", "PARTITIONED BY ({})")


def duckdb_engine(connection: DuckDBPyConnection, namespace: str) -> SqlEngine:
    def run(statement: str) -> list[Row]:
        return connection.execute(statement).fetchall()

    run(f"USE lake.{namespace}")
    return SqlEngine(run, "varchar", "timestamp", "int[]", "[{}]", "PARTITIONED BY ({})")


def trino_engine(trino: Trino) -> SqlEngine:
    partitioning = "WITH (partitioning = ARRAY['{}'])"
    return SqlEngine(trino.run, "varchar", "timestamp(6)", "array(int)", "ARRAY[{}]", partitioning)
