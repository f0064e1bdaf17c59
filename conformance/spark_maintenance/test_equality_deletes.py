"""Equality deletes from Iceberg's Java writer."""

import pytest

from spark_maintenance.judging import compact, compact_and_compare
from spark_maintenance.table import EQUALITY_DELETES, MERGE_ON_READ

COLUMNS = "id bigint, kind string, note string"


def rows(*values):
    return [dict(zip(("id", "kind", "note"), row, strict=False)) for row in values]


def assert_compacts_to(table, expected, *, columns="*", into=1):
    """For tables that some engine cannot read until the deletes have been applied."""
    compact(table, into=into)
    query = f"SELECT {columns} FROM {{t}} ORDER BY id"
    assert table.sql(query) == table.duckdb(query) == expected


@pytest.mark.parametrize("file_format", ["parquet", "avro", "orc"])
def test_a_delete_removes_only_older_rows_of_its_partition(table, java, file_format):
    table.create(COLUMNS, partitioned_by="kind")
    java.append(rows((1, "a", "old"), (2, "a", "old"), (3, "a", "old"), (1, "b", "old")), file_format)
    upserted = rows((1, "a", "same commit"))
    java.delete(rows((1, "a"), (2, "a")), key=["id"], then_append=upserted, file_format=file_format)
    java.append(rows((2, "a", "later"), (4, "b", "later")), file_format)
    assert table.formats(EQUALITY_DELETES) == [file_format.upper()]

    # DuckDB would apply the delete to the other partition too.
    compact_and_compare(table, into=2, duckdb_reads_input=False)
    assert table.sql("SELECT * FROM {t} ORDER BY kind, id") == [
        (1, "a", "same commit"),
        (2, "a", "later"),
        (3, "a", "old"),
        (1, "b", "old"),
        (4, "b", "later"),
    ]


def test_a_global_delete_reaches_every_partition(table, java):
    table.create(COLUMNS)
    table.alter("ADD PARTITION FIELD kind")
    java.append(rows((1, "a"), (2, "a"), (1, "b"), (3, "b"), (1, None), (4, None)))
    java.delete(rows((1,)), key=["id"], globally=True)
    java.append(rows((1, "b", "later")))
    compact_and_compare(table, into=3)
    assert table.ids() == [1, 2, 3, 4]
    assert table.ids("note = 'later'") == [1]


@pytest.mark.parametrize("file_format", ["parquet", "avro"])
def test_keys_of_several_columns_and_with_nulls(table, java, file_format):
    table.create(COLUMNS)
    java.append(
        rows((1, "a", "bc"), (2, "ab", "c"), (3, "a", None), (4, None, "a"), (5, None, None), (6, "", ""))
    )
    deleted = rows((None, "a", "bc"), (None, "a", None), (None, None, None))
    java.delete(deleted, key=["kind", "note"], file_format=file_format)
    compact_and_compare(table, duckdb_reads_input=file_format == "parquet")
    assert table.ids() == [2, 4, 6]


def test_different_keys_and_position_deletes_on_one_file(table, java):
    table.create(f"{COLUMNS}, point struct<x: int, y: int>", MERGE_ON_READ)
    table.insert("SELECT id, concat('k', id), 'note', struct(int(id), 0) FROM range(6)")
    java.delete(rows((1,)), key=["id"])
    java.delete(rows((None, "k2")), key=["kind"])
    table.sql("DELETE FROM {t} WHERE id = 4")
    java.delete([{"point": {"x": 3}}], key=["point.x"])
    assert_compacts_to(table, [(0, "k0"), (5, "k5")], columns="id, kind")


def test_a_key_column_that_was_dropped_and_added_again(table, java):
    table.create(COLUMNS)
    java.append(rows((1, "a", "x"), (2, "b", "x"), (3, None, "x")))
    java.delete(rows((None, "b")), key=["kind"])
    table.alter("DROP COLUMN kind", "ADD COLUMN kind string")
    java.append(rows((4, "b", "x")))
    assert_compacts_to(table, [(1, None), (3, None), (4, "b")], columns="id, kind")


def test_a_key_column_that_was_widened_and_renamed(table, java):
    table.create("id bigint, code int")
    java.append([{"id": number, "code": -number} for number in range(4)])
    java.delete([{"code": -1}], key=["code"])
    table.alter("ALTER COLUMN code TYPE bigint", "RENAME COLUMN code TO wide")
    java.delete([{"wide": -2}, {"wide": 2**32 - 3}], key=["wide"])
    assert_compacts_to(table, [(0, 0), (3, -3)])


def test_a_null_key_matches_rows_from_before_the_column(table, java):
    table.create("id bigint")
    java.append(rows((1,), (2,)))
    table.alter("ADD COLUMN kind string")
    java.append(rows((3, "a"), (4, None)))
    java.delete(rows((None, None)), key=["kind"])
    assert_compacts_to(table, [(3, "a")])


def test_upserts_go_on_after_compaction_and_keep_lineage(table, java):
    table.create(COLUMNS, {"format-version": 3})
    java.append(rows((1, "a", "first"), (2, "a", "first"), (3, "a", "first")))
    lineage = "SELECT id, note, _row_id, _last_updated_sequence_number FROM {t} ORDER BY id"
    for number in (1, 2):
        upserted = rows((number, "a", "again"))
        java.delete(upserted, key=["id"], then_append=upserted)
        before = table.sql(lineage)
        compact(table)
        assert table.sql(lineage) == before
    assert [row[:2] for row in before] == [(1, "again"), (2, "again"), (3, "first")]
