"""Spark writes at the source, and reads the copies once the source is off."""

from harness.protocols import PROTOCOLS
from harness.spark import spark_rows, use_catalog
from harness.warehouse import Warehouse
from pull.command import Pull

COLUMNS = {"sales.v2": "id, kind", "sales.v3": "id, kind, _row_id, _last_updated_sequence_number"}


def write_history(spark, table):
    def insert(into, start):
        spark.sql(
            f"INSERT INTO {into} SELECT /*+ COALESCE(1) */ id, int(id % 2) FROM range({start}, {start + 10})"
        )

    spark.sql(f"""
        CREATE TABLE {table} (id bigint, kind int) PARTITIONED BY (kind) TBLPROPERTIES (
            'format-version' = '{table[-1]}', 'write.delete.granularity' = 'partition',
            'write.delete.mode' = 'merge-on-read', 'write.update.mode' = 'merge-on-read')""")
    insert(table, 0)
    spark.sql(f"ALTER TABLE {table} CREATE TAG start")
    insert(table, 10)
    spark.sql(f"DELETE FROM {table} WHERE id % 3 = 0")
    spark.sql(f"ALTER TABLE {table} CREATE BRANCH side")
    spark.sql(f"DELETE FROM {table}.branch_side WHERE id = 4")


def write_more(spark, table):
    """Format 2 gets position deletes in Avro and ORC, and format 3 vectors that replace others."""
    for file_format, value in (("avro", 1), ("orc", 2)) if table == "sales.v2" else (("parquet", 1),):
        spark.sql(f"ALTER TABLE {table} SET TBLPROPERTIES ('write.delete.format.default' = '{file_format}')")
        spark.sql(f"UPDATE {table} SET id = id + 100 WHERE id IN ({value}, {value + 12})")


def history(spark, table):
    """The rows of every snapshot, and the refs."""
    snapshots = spark_rows(spark, f"SELECT snapshot_id FROM {table}.snapshots")
    reads = [f"SELECT {each}L, {COLUMNS[table]} FROM {table} VERSION AS OF {each}" for (each,) in snapshots]
    refs = spark_rows(spark, f"SELECT name, type, snapshot_id FROM {table}.refs ORDER BY name")
    return sorted(spark_rows(spark, " UNION ALL ".join(reads))), refs


def test_spark_reads_every_snapshot_with_the_source_off(new_server, lake, shared_spark):
    old = Warehouse(new_server(config='[maintenance]\nquiet = "24h"'))
    first, *later = (Pull(old, lake, protocol) for protocol in PROTOCOLS)
    spark = shared_spark
    use_catalog(spark, old.server, old.name, cached=False)
    for table in COLUMNS:
        write_history(spark, table)
    assert first.run().statuses == dict.fromkeys(COLUMNS, "copied")
    for table, pull in zip(COLUMNS, later, strict=True):
        write_more(spark, table)
        assert pull.run().statuses == dict.fromkeys(COLUMNS, "unchanged") | {table: "caught_up"}
    formats = spark_rows(spark, "SELECT DISTINCT file_format FROM sales.v2.delete_files ORDER BY 1")
    assert formats == [("AVRO",), ("ORC",), ("PARQUET",)]
    expected = {table: history(spark, table) for table in COLUMNS}
    old.server.stop()

    use_catalog(spark, lake.server, lake.name, cached=False)
    for table in COLUMNS:
        assert history(spark, table) == expected[table]
        assert [name for name, *_ in expected[table][1]] == ["main", "side", "start"]
        spark.sql(f"DELETE FROM {table} WHERE id = 5")
        assert spark_rows(spark, f"SELECT count(*) FROM {table}") == [(12,)]
