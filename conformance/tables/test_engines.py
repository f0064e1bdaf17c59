"""Spark and DuckDB as writers, and as judges of what maintenance wrote."""

import time

import pytest

from harness.duck import duckdb_on_catalog
from harness.spark import spark_rows, use_catalog
from harness.table_contents import append_each, data_files, ids_of, operations, snapshot_ids
from harness.waiting import wait_until
from harness.warehouse import Warehouse


def spark_ids(spark, where="true"):
    spark.sql("REFRESH TABLE sales.events")
    return [value for (value,) in spark_rows(spark, f"SELECT id FROM sales.events WHERE {where} ORDER BY id")]


def insert(spark, *rows):
    spark.sql(f"INSERT INTO sales.events SELECT /*+ COALESCE(1) */ * FROM VALUES {', '.join(map(str, rows))}")


def test_both_engines_load_an_empty_table(lake, spark):
    lake.create_table()
    assert spark_ids(spark) == []
    with duckdb_on_catalog(lake.server, lake.name) as duck:
        assert duck.execute("FROM lake.sales.events").fetchall() == []


def test_spark_creates_a_bucketed_table_from_a_query(lake, spark):
    spark.sql("CREATE TABLE sales.events PARTITIONED BY (bucket(16, id)) AS SELECT id FROM range(40)")
    assert ids_of(lake.catalog.load_table("sales.events"), row_filter="id = 34") == [34]
    spark.sql("REPLACE TABLE sales.events AS SELECT id, 'new' AS kind FROM range(2)")
    assert ids_of(lake.catalog.load_table("sales.events")) == [0, 1]


def test_spark_renames_and_purges_in_a_namespace_with_a_space(lake, spark):
    spark.sql("CREATE NAMESPACE `a b`")
    spark.sql("CREATE TABLE `a b`.first AS SELECT id FROM range(2)")
    spark.sql("ALTER TABLE `a b`.first RENAME TO `a b`.`c+d`")
    table = lake.catalog.load_table(("a b", "c+d"))
    assert spark.table("`a b`.`c+d`").count() == 2

    spark.sql("DROP TABLE `a b`.`c+d` PURGE")
    spark.sql("DROP NAMESPACE `a b`")
    wait_until(lambda: not lake.stored_files(table), "the purge")
    assert lake.catalog.list_namespaces() == [("sales",)]


@pytest.mark.parametrize("format_version", [2, 3], ids=["position deletes", "deletion vectors"])
def test_files_with_deletes_are_left_alone_and_reported(lake, spark, format_version):
    spark.sql(f"""
        CREATE TABLE sales.events (id bigint, kind string) PARTITIONED BY (kind)
        TBLPROPERTIES ('format-version' = '{format_version}', 'write.delete.mode' = 'merge-on-read')""")
    insert(spark, (1, "a"), (2, "a"), (3, "b"))
    insert(spark, (4, "a"), (5, "b"))
    [(has_deletes,)] = spark_rows(spark, "SELECT _file FROM sales.events WHERE id = 2")
    spark.sql("DELETE FROM sales.events WHERE id = 2")

    assert "deletes" in lake.maintain()["compaction"]["message"]
    status = lake.job_status("icebergCompaction")
    assert status["status"] == "Successful"
    assert "deletes" in status["failureMessage"]
    assert spark_ids(spark) == [1, 3, 4, 5]
    files = dict(spark_rows(spark, "SELECT id, _file FROM sales.events"))
    assert files[1] == has_deletes
    if format_version == 2:
        assert files[3] == files[5], "the partition without deletes was not compacted"


def test_row_lineage_is_unchanged_by_maintenance(lake, spark):
    spark.sql("CREATE TABLE sales.events (id bigint, kind string) TBLPROPERTIES ('format-version' = '3')")
    insert(spark, (1, "a"), (2, "a"))
    insert(spark, (3, "b"))
    lake.maintain()
    assert spark_ids(spark) == [1, 2, 3]
    lineage = spark_rows(spark, "SELECT _row_id, _last_updated_sequence_number FROM sales.events ORDER BY id")
    assert lineage == [(0, 1), (1, 1), (2, 2)]


def test_spark_builds_on_a_compacted_table_and_expires_its_history(lake, spark):
    spark.sql("""
        CREATE TABLE sales.events (id bigint, at timestamp, tags map<string, array<int>>)
        PARTITIONED BY (days(at))""")
    for number in (1, 2, 3):
        spark.sql(
            f"INSERT INTO sales.events VALUES ({number}, timestamp '2026-03-01', map('k', array({number})))"
        )
    table = lake.catalog.load_table("sales.events")
    small_files = data_files(table)
    lake.maintain()
    assert len(data_files(table)) == 1
    assert spark_ids(spark, "at = timestamp '2026-03-01' AND tags['k'][0] = 2") == [2]

    spark.sql("DELETE FROM sales.events WHERE id = 1")
    spark.sql("CALL system.expire_snapshots('sales.events', timestamp '2999-01-01')")
    assert len(snapshot_ids(table)) == 1
    assert not small_files & lake.stored_files(table)
    assert spark_ids(spark) == [2, 3]


def test_files_written_by_duckdb_are_compacted(lake, spark):
    """DuckDB's manifest lists have no format version in their Avro header."""
    table = lake.create_table()
    with duckdb_on_catalog(lake.server, lake.name) as duck:
        for number in (1, 2, 3):
            duck.execute(f"INSERT INTO lake.sales.events VALUES ({number}, 'duck')")
        lake.maintain()
        assert duck.execute("SELECT id FROM lake.sales.events WHERE id > 1 ORDER BY id").fetchall() == [
            (2,),
            (3,),
        ]
    assert len(data_files(table)) == 1
    assert operations(table) == ["append"] * 3 + ["replace"]
    assert spark_ids(spark) == ids_of(table) == [1, 2, 3]


def test_spark_outlives_its_token_and_vended_keys(new_server, shared_spark):
    lifetime = 5
    lake = Warehouse(new_server(config=f'token_lifetime = "{lifetime}s"'))
    append_each(lake.create_table(), [1])
    use_catalog(shared_spark, lake.server, lake.name)
    # A planned query holds on to the keys that came with the table.
    events = shared_spark.table("sales.events")
    assert events.select("id").collect() == [(1,)]

    time.sleep(lifetime + 1)
    assert events.select("id", "kind").collect() == [(1, None)]
    insert(shared_spark, (2, "late"))
    assert spark_ids(shared_spark) == [1, 2]
