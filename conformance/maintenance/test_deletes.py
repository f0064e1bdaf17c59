"""Compaction applies each kind of delete to exactly the rows that the spec says, and drops the file."""

import pytest

from maintenance.audit import audit_snapshot
from maintenance.table import ID, Table


@pytest.fixture
def table(lake, version):
    return Table.create(lake, version=version)


def assert_compacts_to(table, ids, files=1):
    before = table.rows()
    assert [row["id"] for row in before] == ids
    table.maintain()
    assert (table.rows(), len(table.data_files()), table.delete_files()) == (before, files, [])
    audit_snapshot(table.reader, table.load(), table.load().head())


def test_duckdb_agrees_with_our_reader_before_and_after(table):
    """DuckDB applies an equality delete to every partition of its spec, so only one of them has id 4."""
    table.append_ids(1, 2, 3, 4, kind="a")
    table.partition_by(kind="identity")
    table.append([{"id": int(value), "kind": kind} for value, kind in ("4a", "5a", "5b", "6a", "6b")])
    table.delete_positions(1, 6)
    table.delete_keys({"id": 2})
    table.commit(lambda change: change.delete_keys([{"id": 4}], beside=table.data_files()[0]))
    table.append_ids(2, kind="b")
    rows, query = [(2, "b"), (3, "a"), (4, "a"), (5, "a"), (5, "b")], "FROM {table} ORDER BY ALL"
    assert sorted(tuple(row.values()) for row in table.rows()) == table.query(query) == rows
    table.maintain()
    assert sorted(tuple(row.values()) for row in table.rows()) == table.query(query) == rows
    assert table.delete_files() == []


def test_a_lone_file_with_position_deletes_is_rewritten(table):
    table.append([{"id": value} for value in range(1000)], row_group_size=64)
    table.delete_positions(0, 63, 64)
    table.delete_positions(*range(128, 192), 999)
    ids = [*range(1, 63), *range(65, 128), *range(192, 999)]
    assert table.query("SELECT count(*) FROM {table}") == [(len(ids),)]
    assert_compacts_to(table, ids)


def test_positions_beyond_one_bitmap_container_are_applied(table):
    table.append_ids(*range(66_000))
    table.delete_positions(1, 65_535, 65_536)
    table.maintain()
    assert table.delete_files() == []
    assert table.query("SELECT count(*), sum(id) FROM {table}") == [(65_997, sum(range(66_000)) - 131_072)]


def test_an_equality_delete_spares_rows_of_its_own_commit_and_later_ones(table):
    table.append_ids(1, 2, 3, kind="old")
    table.commit(lambda change: (change.delete_keys([{"id": 1}, {"id": 2}]), change.append([{"id": 1}])))
    table.append_ids(2)
    assert_compacts_to(table, [1, 2, 3])
    assert [row["kind"] for row in table.rows()] == [None, None, "old"]


def test_a_null_key_matches_null_and_every_column_of_a_key_must_match(table):
    table.append([{"id": 1}, {"id": 2, "kind": ""}, {"id": 3, "kind": "a"}, {"id": 4, "kind": "a"}])
    table.delete_keys({"kind": None})
    table.delete_keys({"id": 3, "kind": "a"}, {"id": 4, "kind": "b"})
    assert_compacts_to(table, [2, 4])


def test_an_equality_delete_stays_within_its_partition_unless_it_is_global(table):
    table.partition_by(kind="identity")
    table.append([{"id": value, "kind": kind} for value in (1, 2, 3) for kind in "ab"])
    table.commit(lambda change: change.delete_keys([{"id": 1}], beside=table.data_files()[0]))
    table.delete_keys({"id": 2})
    assert_compacts_to(table, [1, 3, 3], files=2)


def test_an_equality_delete_outlives_changes_to_its_column(lake, version):
    table = Table.create(lake, columns={"id": "long", "code": "int", "gone": "string"}, version=version)
    table.append([{"id": value, "code": -value, "gone": str(value)} for value in range(5)])
    table.delete_keys({"code": -1})
    table.delete_keys({"gone": "2"})
    table.alter_column("code", name="wide", type="long")
    table.drop_column("gone")
    table.delete_keys({"wide": -3})
    assert_compacts_to(table, [0, 4])


def test_an_equality_delete_on_a_column_that_a_file_lacks_sees_null(table):
    table.append_ids(1)
    table.add_column("late", "long")
    table.append_ids(2, late=5)
    table.delete_keys({"late": None})
    assert_compacts_to(table, [2])


def test_files_that_lose_every_row_leave_no_empty_file(table):
    table.append_each([1, 2])
    table.delete_positions(1)
    table.delete_keys({"id": 2})
    assert_compacts_to(table, [], files=0)


def test_dangling_deletes_are_dropped_without_a_rewrite(lake):
    table = Table.create(lake)
    table.append_ids(1, 2)
    table.delete_positions(1)
    table.delete_keys({"id": 3})
    table.remove_file_of(2)
    table.append_ids(3)
    [kept] = table.data_files()
    assert len(table.delete_files()) == 2
    assert_compacts_to(table, [3])
    assert table.data_files()[0].path == kept.path


def test_deletes_stay_while_a_file_that_was_left_alone_needs_them(table):
    table.append([{"id": 1}, {"id": 2}, {"id": 3}])
    change = table.change()
    change.append([{"id": 4}, {"id": 5}])
    [damaged] = change.added
    table.store.put(damaged.path, bytes(damaged.file["file_size_in_bytes"]))
    assert table.send(change.request())
    table.delete_keys({"id": 1}, {"id": 4})

    assert table.attempt("maintain").returncode == 1
    assert damaged.path in {entry.path for entry in table.data_files()}
    assert len(table.delete_files()) == 1


def test_a_position_delete_that_lost_to_compaction_cannot_be_forced_onto_it(table):
    table.append_each([1, 2])
    stale = table.change()
    stale.delete_rows(stale.find(lambda row: row[ID] == 1))
    table.maintain()
    assert table.send(stale.request()) is None
    table.delete_positions(1)
    assert_compacts_to(table, [2])


def test_a_table_upgraded_to_format_3_keeps_its_old_position_deletes(lake):
    table = Table.create(lake)
    table.append_ids(1, 2, 3)
    table.append_ids(4, 5)
    table.delete_positions(1, 4)
    table.update({"action": "upgrade-format-version", "format-version": 3})
    table.delete_positions(2)
    assert_compacts_to(table, [3, 5])
