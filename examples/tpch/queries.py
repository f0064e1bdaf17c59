"""TPC-H Q1 and Q6 on the Iceberg table, checked against each engine's answers on the source file."""

from pathlib import Path

import duckdb
from pyspark.sql import SparkSession

from examples.tpch.report import expect_equal, note, timed
from examples.tpch.tables import WAREHOUSE
from harness.duck import duckdb_on_catalog
from harness.server import Server
from harness.spark import spark_rows

Q1 = """
    SELECT l_returnflag, l_linestatus,
           sum(l_quantity) AS sum_qty,
           sum(l_extendedprice) AS sum_base_price,
           sum(l_extendedprice * (1 - l_discount)) AS sum_disc_price,
           sum(l_extendedprice * (1 - l_discount) * (1 + l_tax)) AS sum_charge,
           avg(l_quantity) AS avg_qty,
           avg(l_extendedprice) AS avg_price,
           avg(l_discount) AS avg_disc,
           count(*) AS count_order
    FROM {lineitem}
    WHERE l_shipdate <= DATE '1998-09-02'
    GROUP BY l_returnflag, l_linestatus
    ORDER BY l_returnflag, l_linestatus"""
Q6 = """
    SELECT sum(l_extendedprice * l_discount) AS revenue
    FROM {lineitem}
    WHERE l_shipdate >= DATE '1994-01-01' AND l_shipdate < DATE '1995-01-01'
      AND l_discount BETWEEN 0.05 AND 0.07 AND l_quantity < 24"""

Answers = list[list[tuple[object, ...]]]


class QueryCheck:
    """The engines round averages differently, so each has its own expected answers."""

    def __init__(self, server: Server, spark: SparkSession, source: Path) -> None:
        self._server = server
        self._spark = spark
        file = source / "lineitem.parquet"
        with timed("Q1 and Q6 on the source file, in both engines"), duckdb.connect() as local:
            spark.read.parquet(file.as_uri()).createOrReplaceTempView("raw_lineitem")
            self._spark_expects = _ask_spark(spark, "raw_lineitem")
            self._duckdb_expects = _ask_duckdb(local, f"'{file}'")
        note(f"Q6 revenue: {self._duckdb_expects[1][0][0]}")

    def run(self, when: str, snapshot_id: int | None = None) -> None:
        with timed(f"DuckDB: Q1 and Q6 {when}"), duckdb_on_catalog(self._server, WAREHOUSE) as connection:
            version = f"AT (VERSION => {snapshot_id})" if snapshot_id else ""
            answers = _ask_duckdb(connection, f"lake.tpch.lineitem {version}")
            expect_equal(f"DuckDB's answers {when}", answers, self._duckdb_expects)
        with timed(f"Spark: Q1 and Q6 {when}"):
            self._spark.sql("REFRESH TABLE tpch.lineitem")
            version = f"VERSION AS OF {snapshot_id}" if snapshot_id else ""
            answers = _ask_spark(self._spark, f"tpch.lineitem {version}")
            expect_equal(f"Spark's answers {when}", answers, self._spark_expects)


def _ask_duckdb(connection: duckdb.DuckDBPyConnection, lineitem: str) -> Answers:
    return [connection.execute(query.format(lineitem=lineitem)).fetchall() for query in (Q1, Q6)]


def _ask_spark(spark: SparkSession, lineitem: str) -> Answers:
    return [spark_rows(spark, query.format(lineitem=lineitem)) for query in (Q1, Q6)]
