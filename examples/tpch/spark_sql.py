"""Changes tables with Spark. DuckDB runs the same SQL on a local copy, to say what is right."""

from pathlib import Path

import duckdb
from pyspark.sql import SparkSession

from examples.tpch.report import expect_equal, timed
from examples.tpch.source_files import RAW_BUCKET
from harness.spark import spark_rows

COLUMNS = "o_orderkey, o_orderstatus, o_totalprice, o_orderdate"
CREATE = f"CREATE TABLE tpch.orders AS SELECT {COLUMNS} FROM raw_orders WHERE o_orderdate < DATE '1996-01-01'"
CHANGES = {
    "INSERT": f"INSERT INTO tpch.orders SELECT {COLUMNS} FROM raw_orders WHERE year(o_orderdate) = 1996",
    "UPDATE": "UPDATE tpch.orders SET o_totalprice = o_totalprice + 1 WHERE o_orderstatus = 'P'",
    "DELETE": "DELETE FROM tpch.orders WHERE o_orderkey % 10 = 3",
    "MERGE": f"""
        MERGE INTO tpch.orders AS target
        USING (SELECT {COLUMNS} FROM raw_orders WHERE o_orderkey % 7 = 0) AS source
        ON target.o_orderkey = source.o_orderkey
        WHEN MATCHED THEN UPDATE SET o_orderstatus = 'M'
        WHEN NOT MATCHED THEN INSERT ({COLUMNS})
            VALUES (source.o_orderkey, 'N', source.o_totalprice, source.o_orderdate)""",
    "ALTER TABLE": "ALTER TABLE tpch.orders ADD COLUMN o_note STRING",
}


def exercise_spark(spark: SparkSession, source: Path) -> None:
    with duckdb.connect() as local:
        local.execute(f"CREATE SCHEMA tpch; CREATE VIEW raw_orders AS FROM '{source}/orders.parquet'")
        _read_and_write_plain_parquet(spark, local)
        _change_orders_and_go_back(spark, local)
        with timed("Spark: INSERT into tpch.nation"):
            spark.read.parquet(f"s3a://{RAW_BUCKET}/source/nation.parquet").writeTo("tpch.nation").append()
            expected = local.execute(f"FROM '{source}/nation.parquet' ORDER BY 1").fetchall()
            expect_equal("tpch.nation", spark_rows(spark, "SELECT * FROM tpch.nation ORDER BY 1"), expected)


def _totals(orders: str) -> str:
    return f"""
        SELECT o_orderstatus, count(*), sum(o_orderkey), sum(o_totalprice)
        FROM {orders} GROUP BY o_orderstatus ORDER BY o_orderstatus"""


def _read_and_write_plain_parquet(spark: SparkSession, local: duckdb.DuckDBPyConnection) -> None:
    with timed("Spark: read, write and read back plain Parquet over s3a://"):
        orders = spark.read.parquet(f"s3a://{RAW_BUCKET}/source/orders.parquet")
        orders.createOrReplaceTempView("raw_orders")
        orders.write.partitionBy("o_orderstatus").parquet(f"s3a://{RAW_BUCKET}/by-status")
        spark.read.parquet(f"s3a://{RAW_BUCKET}/by-status").createOrReplaceTempView("by_status")
        expected = local.execute(_totals("raw_orders")).fetchall()
        expect_equal("the Parquet copy", spark_rows(spark, _totals("by_status")), expected)


def _change_orders_and_go_back(spark: SparkSession, local: duckdb.DuckDBPyConnection) -> None:
    totals = _totals("tpch.orders")

    def run_in_both(name: str, statement: str) -> None:
        local.execute(statement)
        expected = local.execute(totals).fetchall()
        with timed(f"Spark: {name}"):
            spark.sql(statement)
            expect_equal(f"tpch.orders after {name}", spark_rows(spark, totals), expected)

    run_in_both("CREATE TABLE AS SELECT", CREATE)
    as_created = local.execute(totals).fetchall()
    [(first,)] = spark_rows(spark, "SELECT snapshot_id FROM tpch.orders.snapshots WHERE parent_id IS NULL")

    for name, statement in CHANGES.items():
        run_in_both(name, statement)
    expect_equal("the columns", spark.table("tpch.orders").columns, local.table("tpch.orders").columns)

    with timed("Spark: time travel"):
        travelled = spark_rows(spark, _totals(f"tpch.orders VERSION AS OF {first}"))
        expect_equal("the first snapshot", travelled, as_created)
    with timed("Spark: rollback"):
        spark.sql(f"CALL system.rollback_to_snapshot('tpch.orders', {first})")
        expect_equal("tpch.orders after the rollback", spark_rows(spark, totals), as_created)
