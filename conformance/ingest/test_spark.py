"""Spark reads what upserts wrote, and upserts read what Spark wrote."""

import pytest

from harness.warehouse import Warehouse
from ingest.target import VERSIONED, Target, delete, put
from spark_maintenance.table import MERGE_ON_READ, SparkTable

ROWS = "SELECT id, version, name FROM {t} ORDER BY id"


@pytest.fixture(scope="module")
def spark(shared_spark):
    return shared_spark


@pytest.fixture
def lake(server):
    return Warehouse(server)


def test_spark_reads_upserts_before_and_after_compaction(lake, spark, version):
    table, in_spark = Target.create(lake, columns=VERSIONED, version=version), SparkTable(lake, spark)
    table.partition_by(name="identity")
    table.upsert(*(put(key, 1, "north") for key in range(1, 6)))
    table.upsert(put(1, 2, "south"), delete(2, 2), put(6, 1, "south"))
    table.upsert(put(1, 3, "north"), put(2, 1, "late"), put(3, 2, "north"))
    expected = [(1, 3, "north"), (3, 2, "north"), (4, 1, "north"), (5, 1, "north"), (6, 1, "south")]
    assert in_spark.sql(ROWS) == expected
    assert in_spark.ids("name = 'south'") == [6]
    if version == 3:
        assert in_spark.sql("SELECT count(DISTINCT _row_id) FROM {t}") == [(5,)]

    table.compact_and_expire()
    assert in_spark.sql(ROWS) == expected
    table.upsert(delete(6, 2), put(2, 1, "late"))
    assert in_spark.sql(ROWS) == expected[:-1]


def test_upserts_and_sparks_merges_take_turns(lake, spark, version):
    def merge(changes):
        in_spark.sql(f"""
            MERGE INTO {{t}} old USING (SELECT * FROM VALUES {changes} AS given(id, version, name)) new
            ON old.id = new.id
            WHEN MATCHED AND new.name = 'gone' THEN DELETE
            WHEN MATCHED THEN UPDATE SET *
            WHEN NOT MATCHED THEN INSERT *""")

    table, in_spark = Target(lake), SparkTable(lake, spark)
    in_spark.create("id bigint, version bigint, name string", MERGE_ON_READ | {"format-version": version})
    in_spark.insert("SELECT id, 1, 'first' FROM range(1, 8)")
    merge("(1, 5, 'merged'), (2, 5, 'merged'), (3, 5, 'gone'), (4, 5, 'gone'), (8, 5, 'merged')")

    outcome = table.upsert(
        put(1, 4, "older"), put(2, 6, "ours"), put(3, 0, "ours"), delete(5, 2), delete(8, 6)
    )
    assert outcome == {"inserted": 1, "updated": 1, "deleted": 2, "stale": 1}
    merge("(2, 7, 'merged'), (6, 7, 'gone')")
    assert table.upsert(put(5, 1, "late"), put(2, 6, "late")) == {"stale": 2}
    expected = [(1, 5, "merged"), (2, 7, "merged"), (3, 0, "ours"), (7, 1, "first")]
    assert in_spark.sql(ROWS) == table.agreed() == expected
