"""Spark, PyIceberg, DuckDB and Polars as writers, and as judges of each other and of maintenance."""

import time

import pytest

from engines.lineup import QUICK_ENGINES, quick_engines, read_by_each
from engines.sample import KINDS, sample_rows
from harness.duck import duckdb_on_catalog
from harness.spark import spark_rows, use_catalog
from harness.table_contents import append_each, data_files, ids_of, operations, reachable_files, snapshot_ids
from harness.waiting import wait_until
from harness.warehouse import Warehouse


def spark_ids(spark, where="true"):
    spark.sql("REFRESH TABLE sales.events")
    return [value for (value,) in spark_rows(spark, f"SELECT id FROM sales.events WHERE {where} ORDER BY id")]


def insert(spark, *rows):
    spark.sql(f"INSERT INTO sales.events SELECT /*+ COALESCE(1) */ * FROM VALUES {', '.join(map(str, rows))}")


def assert_guarded(lake, locations):
    assert locations
    for location in locations:
        with pytest.raises(lake.s3.exceptions.ClientError, match="AccessDenied"):
            lake.s3.delete_object(Bucket=lake.name, Key=lake.key_of(location))


@pytest.fixture
def engines(lake, spark):
    with quick_engines(lake, spark) as connected:
        yield connected


def assert_all_read(engines, ids, **scan):
    assert read_by_each(engines, "sales.events", **scan) == dict.fromkeys(engines, sample_rows(ids))


@pytest.mark.parametrize("writer", QUICK_ENGINES)
def test_every_engine_reads_what_one_created_wrote_and_deleted(engines, writer):
    engines[writer].create("sales.events")
    assert_all_read(engines, [])
    engines[writer].insert("sales.events", sample_rows(range(6)))
    engines[writer].delete("sales.events", 2)
    assert_all_read(engines, [1, 3, 4, 5], from_id=1)


def test_the_files_of_all_engines_are_compacted_together(lake, engines):
    engines["spark"].create("sales.events")
    for turn, engine in enumerate(engines.values()):
        engine.insert("sales.events", sample_rows([2 * turn, 2 * turn + 1]))
    assert_all_read(engines, range(8))

    lake.maintain()
    assert len(data_files(lake.catalog.load_table("sales.events"))) == len(KINDS)
    assert_all_read(engines, range(8))
    for turn, engine in enumerate(engines.values()):
        engine.insert("sales.events", sample_rows([8 + turn]))
    assert_all_read(engines, range(7, 12), from_id=7)


def test_spark_creates_replaces_renames_and_drops_a_view(lake, spark):
    table = lake.create_table()
    append_each(table, [1, 2])
    spark.sql("CREATE VIEW sales.late AS SELECT id FROM sales.events WHERE id > 1")
    assert spark_rows(spark, "SELECT * FROM sales.late") == [(2,)]
    assert lake.catalog.list_views("sales") == [("sales", "late")]
    assert lake.catalog.list_tables("sales") == [("sales", "events")]

    spark.sql("CREATE OR REPLACE VIEW sales.late AS SELECT id * 10 AS tens FROM sales.events")
    spark.sql("ALTER VIEW sales.late RENAME TO sales.tens")
    assert spark_rows(spark, "SELECT tens FROM sales.tens ORDER BY tens") == [(10,), (20,)]
    assert len(lake.rest.get("namespaces/sales/views/tens")["metadata"]["versions"]) == 2

    spark.sql("DROP VIEW sales.tens")
    assert lake.catalog.list_views("sales") == []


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
def test_sparks_deletes_are_applied_and_their_files_dropped(lake, spark, format_version):
    spark.sql(f"""
        CREATE TABLE sales.events (id bigint, kind string) PARTITIONED BY (kind)
        TBLPROPERTIES ('format-version' = '{format_version}', 'write.delete.mode' = 'merge-on-read')""")
    insert(spark, (1, "a"), (2, "a"), (3, "b"))
    insert(spark, (4, "a"), (5, "b"))
    spark.sql("DELETE FROM sales.events WHERE id = 2")
    assert lake.server.cli_json("table", "show", lake.full_name())["delete_files"] == 1

    lake.maintain()
    status = lake.job_status("icebergCompaction")
    assert (status["status"], status.get("failureMessage")) == ("Successful", None)
    assert spark_ids(spark) == [1, 3, 4, 5]
    files = dict(spark_rows(spark, "SELECT id, _file FROM sales.events"))
    assert files[1] == files[4] != files[3] == files[5]
    assert spark.table("sales.events.delete_files").count() == 0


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


def test_duckdb_deletes_survive_the_compaction_of_its_other_partitions(lake, engines):
    duck = engines["duckdb"]
    duck.create("sales.events")
    for ids in range(4), range(4, 8):
        duck.insert("sales.events", sample_rows(ids))
    duck.delete("sales.events", 2)
    table = lake.catalog.load_table("sales.events")
    assert len(data_files(table, row_filter="kind = 'plain'")) == 2

    lake.maintain()
    assert len(data_files(table, row_filter="kind = 'plain'")) == 1
    assert_all_read(engines, [0, 1, 3, 4, 5, 6, 7])


def test_spark_deletes_what_it_rewrote_once_it_has_expired_it(lake, spark):
    table = lake.create_table()
    append_each(table, [1, 2, 3])
    replaced = reachable_files(table)
    spark.sql("CALL system.rewrite_data_files('sales.events', options => map('rewrite-all', 'true'))")
    assert_guarded(lake, replaced)

    spark.sql("CALL system.expire_snapshots('sales.events', timestamp '2999-01-01')")
    assert not replaced & lake.stored_files(table)
    assert_guarded(lake, reachable_files(table))
    assert spark_ids(spark) == [1, 2, 3]


def test_spark_removes_an_orphan_and_nothing_else(lake, spark):
    table = lake.create_table()
    append_each(table, [1, 2])
    needed = lake.stored_files(table)
    orphan = f"{table.location()}/data/orphan.parquet"
    lake.s3.put_object(Bucket=lake.name, Key=lake.key_of(orphan), Body=b"never committed")

    # The action behind `remove_orphan_files`: the procedure refuses files younger than a day.
    iceberg, session = spark._jvm.org.apache.iceberg.spark, spark._jsparkSession
    loaded = iceberg.Spark3Util.loadIcebergTable(session, "sales.events")
    action = iceberg.actions.SparkActions.get(session).deleteOrphanFiles(loaded)
    # Prefix listing uses the table's vended keys, where the default needs a Hadoop file system.
    result = action.usePrefixListing(True).olderThan(int(time.time() + 60) * 1000).execute()
    assert list(result.orphanFileLocations()) == [orphan]
    assert lake.stored_files(table) == needed


def test_spark_purges_a_table_in_an_ordinary_bucket(lake, spark, bucket):
    lake.s3.put_object(Bucket=bucket, Key="neighbour", Body=b"kept")
    spark.sql(f"CREATE TABLE sales.events LOCATION 's3://{bucket}/events' AS SELECT id FROM range(2)")
    spark.sql("INSERT INTO sales.events VALUES (2)")

    def keys():
        return [item["Key"] for item in lake.s3.list_objects_v2(Bucket=bucket)["Contents"]]

    assert any(key.endswith(".parquet") for key in keys())
    spark.sql("DROP TABLE sales.events PURGE")
    wait_until(lambda: keys() == ["neighbour"], "the purge", timeout=20)


def test_old_metadata_files_go_when_spark_asks_for_delete_after_commit(lake, spark):
    spark.sql("""
        CREATE TABLE sales.events (id bigint, kind string) TBLPROPERTIES (
            'write.metadata.delete-after-commit.enabled' = 'true',
            'write.metadata.previous-versions-max' = '1')""")
    for number in (1, 2, 3):
        insert(spark, (number, "a"))
    table = lake.catalog.load_table("sales.events")
    [previous] = table.metadata.metadata_log
    logged = {previous.metadata_file, table.metadata_location}

    def metadata_files():
        return {file for file in lake.stored_files(table) if file.endswith(".metadata.json")}

    wait_until(lambda: metadata_files() == logged, "the old metadata files to go", timeout=30)
    assert_guarded(lake, logged)
    assert spark_ids(spark) == [1, 2, 3]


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
