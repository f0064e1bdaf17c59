"""Position deletes, deletion vectors and row lineage."""

import pytest

from spark_maintenance.judging import compact, compact_and_compare
from spark_maintenance.table import MERGE_ON_READ, POSITION_DELETES

COLUMNS = "id bigint, kind string, note string"
LINEAGE = "SELECT id, _row_id, _last_updated_sequence_number FROM {t} ORDER BY id"


def insert(table, start, stop):
    table.insert(f"SELECT id, if(id % 2 = 0, 'even', 'odd'), 'first' FROM range({start}, {stop})")


def merge(table, *, update, add):
    table.sql(f"""
        MERGE INTO {{t}} old USING (SELECT explode(array({update}, {add})) AS id) new ON old.id = new.id
        WHEN MATCHED THEN UPDATE SET note = 'merged'
        WHEN NOT MATCHED THEN INSERT (id, kind, note)
            VALUES (new.id, if(new.id % 2 = 0, 'even', 'odd'), 'merged')""")


@pytest.mark.parametrize(
    ("properties", "delete_files"),
    [
        ({"write.delete.granularity": "file"}, ["PARQUET"] * 4),
        ({"write.delete.granularity": "partition"}, ["PARQUET"] * 2),
        ({"format-version": 3}, ["PUFFIN"] * 4),
    ],
    ids=["for each file", "for each partition", "deletion vectors"],
)
def test_deletes_are_applied_and_spark_carries_on(table, properties, delete_files):
    table.create(COLUMNS, MERGE_ON_READ | properties, partitioned_by="kind")
    insert(table, 0, 10)
    insert(table, 10, 20)
    table.sql("DELETE FROM {t} WHERE id % 3 = 0")
    assert table.formats(POSITION_DELETES) == delete_files
    merge(table, update=4, add=21)
    compact_and_compare(table, into=2)

    merge(table, update=5, add=22)
    table.sql("DELETE FROM {t} WHERE id = 7")
    compact_and_compare(table, into=2)
    assert table.ids() == [1, 2, 4, 5, 8, 10, 11, 13, 14, 16, 17, 19, 21, 22]
    assert table.ids("note = 'merged'") == [4, 5, 21, 22]


@pytest.mark.parametrize("version", [2, 3])
def test_positions_count_across_row_groups(table, version):
    """The deletes are scattered, then dense, then one long run: the three containers of a bitmap."""
    small_groups = {"write.parquet.row-group-size-bytes": 32768, "format-version": version}
    table.create("id bigint", MERGE_ON_READ | small_groups)
    table.insert("SELECT id FROM range(200000)")
    deleted = "id % 1000 = 0 OR (id BETWEEN 70000 AND 120000 AND id % 2 = 0) OR id BETWEEN 140000 AND 199998"
    table.sql(f"DELETE FROM {{t}} WHERE {deleted}")
    [(_, row_group_offsets)] = table.sql("SELECT file_size_in_bytes, split_offsets FROM {t}.data_files")
    assert len(row_group_offsets) > 3

    totals = f"SELECT count(*), sum(id), count_if({deleted}) FROM {{t}}"
    before = table.sql(totals)
    compact(table)
    assert table.sql(totals) == table.duckdb(totals) == before
    if version == 3:
        assert table.ids("_row_id IS DISTINCT FROM id") == []


@pytest.mark.parametrize("version", [2, 3])
def test_a_partition_whose_rows_are_all_deleted_leaves_no_file(table, version):
    table.create(COLUMNS, MERGE_ON_READ | {"format-version": version}, partitioned_by="kind")
    insert(table, 0, 6)
    table.sql("DELETE FROM {t} WHERE id % 2 = 1 OR id = 0")
    assert len(table.formats(POSITION_DELETES)) == 2
    compact_and_compare(table)
    assert table.ids() == [2, 4]


def test_a_delete_file_that_outlived_its_data_is_dropped(table):
    table.create(COLUMNS, MERGE_ON_READ | {"write.delete.granularity": "partition"})
    insert(table, 0, 4)
    insert(table, 4, 8)
    table.sql("DELETE FROM {t} WHERE id % 4 = 1")
    table.sql("CALL system.rewrite_data_files('{t}', options => map('rewrite-all', 'true'))")
    assert table.formats(POSITION_DELETES) == ["PARQUET"]

    table.lake.maintain()
    assert table.formats(POSITION_DELETES) == []
    assert table.ids() == [0, 2, 3, 4, 6, 7]


@pytest.mark.parametrize("file_format", ["parquet", "avro", "orc"])
def test_row_lineage_survives_two_compactions(table, file_format):
    """Spark's updates store a row's id in the file. Other rows inherit theirs from the manifest."""
    table.create(COLUMNS, MERGE_ON_READ | {"format-version": 3, "write.format.default": file_format})
    insert(table, 0, 5)
    insert(table, 5, 10)
    table.sql("DELETE FROM {t} WHERE id IN (0, 6)")
    table.sql("UPDATE {t} SET note = 'updated' WHERE id = 2")
    first = table.sql(LINEAGE)
    assert first[:2] == [(1, 1, 1), (2, 2, 4)]
    compact(table)
    assert table.sql(LINEAGE) == table.duckdb(LINEAGE) == first

    merge(table, update=8, add=10)
    second = table.sql(LINEAGE)
    assert [row[:2] for row in second[:-1]] == [row[:2] for row in first]
    assert second[-1][1] > 9, "a new row took an id that was used before"
    compact(table)
    assert table.sql(LINEAGE) == table.duckdb(LINEAGE) == second


def test_an_upgraded_table_keeps_its_lineage_and_loses_both_kinds_of_delete(table):
    table.create(COLUMNS, MERGE_ON_READ)
    insert(table, 0, 5)
    insert(table, 5, 10)
    table.sql("DELETE FROM {t} WHERE id IN (1, 6)")
    table.set({"format-version": 3})
    table.sql("DELETE FROM {t} WHERE id = 8")
    insert(table, 10, 12)
    assert table.formats(POSITION_DELETES) == ["PARQUET", "PUFFIN"]

    before = table.sql(LINEAGE)
    assert len({row_id for _, row_id, _ in before} - {None}) == 9
    compact_and_compare(table)
    assert table.sql(LINEAGE) == before


def test_rows_get_ids_if_compaction_is_the_first_commit_after_the_upgrade(table):
    table.create(COLUMNS, MERGE_ON_READ)
    insert(table, 0, 5)
    insert(table, 5, 10)
    table.sql("DELETE FROM {t} WHERE id = 1")
    table.set({"format-version": 3})
    assert table.ids("_row_id IS NOT NULL") == []

    compact_and_compare(table)
    assigned = table.sql(LINEAGE)
    insert(table, 10, 12)
    compact(table)
    after = table.sql(LINEAGE)
    assert after[:9] == assigned
    assert len({row_id for _, row_id, _ in after} - {None}) == 11
