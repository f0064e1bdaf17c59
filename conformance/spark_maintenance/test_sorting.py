"""Compaction follows the table's sort order, as Spark understands it."""

import pytest

from spark_maintenance.judging import compact_and_compare
from spark_maintenance.table import MERGE_ON_READ

COLUMNS = "id bigint, kind string, score double, price decimal(20, 2), at timestamp, point struct<x: int>"


def insert_shuffled(table, start, stop):
    # In UTF-8 the mountain sorts after the ligature, and in UTF-16 before it.
    table.insert(f"""
        SELECT id,
            array('b', 'ab', 'aa', '', NULL, 'Z', 'é', 'ﬁ', '🏔')[pmod(hash(id, 1), 9)],
            double(array('NaN', '-Infinity', 'Infinity', NULL, '-1.5', '0', '2')[pmod(hash(id, 2), 7)]),
            nullif(hash(id, 3) % 20, 0) / 4,
            timestamp_seconds(nullif(hash(id, 4) % 30, 0) * 9000),
            struct(nullif(hash(id, 5) % 4, 0))
        FROM range({start}, {stop})""")


def assert_sorted(table, files, order):
    assert table.sql("SELECT id FROM {t} ORDER BY _file, _pos") == table.sql(
        f"SELECT id FROM {{t}} ORDER BY _file, {order}"
    )
    assert {file.sort_order_id for file in files} == {table.metadata()["default-sort-order-id"]}


@pytest.mark.parametrize(
    ("declared", "in_a_query"),
    [
        ("kind DESC NULLS FIRST, score ASC NULLS LAST, id DESC", None),
        ("point.x, score DESC, price, id", None),
        (
            "days(at) DESC NULLS LAST, bucket(3, id), truncate(1, kind), id",
            "date(at) DESC NULLS LAST, system.bucket(3, id), left(kind, 1), id",
        ),
    ],
    ids=["directions and nulls", "nested and decimal", "transforms"],
)
def test_files_from_before_the_order_are_sorted(table, declared, in_a_query):
    table.create(COLUMNS)
    insert_shuffled(table, 0, 300)
    insert_shuffled(table, 300, 600)
    table.alter(f"WRITE ORDERED BY {declared}")
    assert_sorted(table, compact_and_compare(table), in_a_query or declared)


def test_sorting_applies_deletes_and_keeps_lineage_in_each_partition(table):
    table.create(COLUMNS, MERGE_ON_READ | {"format-version": 3}, partitioned_by="bucket(2, id)")
    table.alter("WRITE ORDERED BY price DESC, id")
    insert_shuffled(table, 0, 300)
    insert_shuffled(table, 300, 600)
    table.sql("DELETE FROM {t} WHERE id % 5 = 0")
    lineage = "SELECT id, _row_id, _last_updated_sequence_number FROM {t} ORDER BY id"
    before = table.sql(lineage)

    assert_sorted(table, compact_and_compare(table, into=2), "price DESC, id")
    assert table.sql(lineage) == before
