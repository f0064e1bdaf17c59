"""Which version of a row wins, and how an upsert is written."""

import itertools
import random

import pytest

from ingest.inputs import ENCODERS
from ingest.target import KEYED, VERSIONED, counts, delete, names_place, put
from maintenance.audit import audit_snapshot
from maintenance.manifests import POSITION_DELETES


@pytest.mark.parametrize("form", ENCODERS)
def test_each_record_is_counted_by_what_it_did(table, form):
    first = table.post(ENCODERS[form]([put(key, 5, "first") for key in (1, 2, 3, 4)]), **KEYED)
    assert (first["mode"], first["created"], counts(first)) == ("upsert", True, {"inserted": 4})

    records = [put(1, 6, "newer"), put(2, 4, "older"), delete(3, 6), delete(8, 1)]
    records += [put(5, 1, "beaten"), put(5, 2, "new")]
    second = table.post(ENCODERS[form](records), **KEYED)
    assert counts(second) == {"inserted": 1, "updated": 1, "deleted": 1, "stale": 3}
    assert table.tuples() == [(1, 6, "newer"), (2, 5, "first"), (4, 5, "first"), (5, 2, "new")]
    assert [*table.load().snapshots] == [first["snapshot_id"], second["snapshot_id"]]


@pytest.mark.parametrize("together", [True, False], ids=["one load", "three loads"])
def test_the_highest_cursor_wins_in_every_order(versioned, together):
    orders = list(itertools.permutations([9, 10, 11]))
    loads = [
        [put(key, order[turn], f"v{order[turn]}") for key, order in enumerate(orders)] for turn in range(3)
    ]
    for records in [[*itertools.chain(*loads)]] if together else loads:
        versioned.upsert(*records)
    assert versioned.agreed() == [(key, 11, "v11") for key in range(len(orders))]


@pytest.mark.parametrize("cursor", [{"cursor": "version"}, {}], ids=["tie", "no cursor"])
def test_otherwise_the_later_record_wins(table, cursor):
    def load(*records):
        return counts(table.post(records, key="id", delete_column="gone", **cursor))

    assert load(put(1, 5, "z"), put(1, 5, "y"), put(2, 5, "z")) == {"inserted": 2, "stale": 1}
    assert table.tuples() == [(1, 5, "y"), (2, 5, "z")]
    assert load(put(1, 5, "x"), delete(2, 5)) == {"updated": 1, "deleted": 1}
    assert load(put(2, 5, "back"), put(3, 5, "brief"), delete(3, 5)) == {"inserted": 1, "stale": 2}
    assert table.tuples() == [(1, 5, "x"), (2, 5, "back")]


def test_the_later_record_wins_across_the_batches_of_a_large_load(table):
    keys, turns = 70_000, 3
    lines = (f"{key * 7919 % keys},{turn}\n" for turn in range(turns) for key in range(keys))
    reply = table.post("id,turn\n" + "".join(lines), key="id")
    assert counts(reply) == {"inserted": keys, "stale": keys * (turns - 1)}
    totals = "SELECT count(*), count(DISTINCT id), min(turn) FROM {table}"
    assert table.query(totals) == [(keys, keys, turns - 1)]


@pytest.mark.parametrize(
    ("kind", "lower", "higher"),
    [
        ("long", -10, 2),
        ("long", 2**62, 2**62 + 1),
        ("double", -2.5, -0.5),
        ("decimal(9, 2)", 9.75, 10.25),
        ("date", "1969-12-31", "1970-01-02"),
        ("timestamptz", "2024-02-13T11:00:00+02:00", "2024-02-13T10:00:00Z"),
        ("string", "x" * 40 + "ab", "x" * 40 + "b"),
    ],
    ids=["negative", "large", "double", "decimal", "date", "zoned time", "long text"],
)
def test_keys_and_cursors_compare_as_their_type(new_table, kind, lower, higher):
    table = new_table(VERSIONED | {"version": kind})
    table.upsert(put(1, lower, "lower"), put(2, higher, "higher"), delete(3, higher))
    second = table.upsert(put(1, higher, "higher"), put(2, lower, "lower"), put(3, lower, "lower"))
    assert (second, table.column("name")) == ({"updated": 1, "stale": 2}, ["higher", "higher"])

    if kind != "double":
        table = new_table(VERSIONED | {"id": kind})
        table.upsert(put(lower, 1, "kept"), put(higher, 1, "old"))
        assert table.upsert(put(higher, 2, "new")) == {"updated": 1}
        assert table.column("name") == ["kept", "new"]


def test_a_composite_key_is_compared_column_by_column(table):
    keys = [("a", "bc"), ("ab", "c"), ("a,b", "c"), ("a", "b,c"), ("bc", "a"), ("A", "bc")]
    table.post([{"shop": shop, "item": item, "stock": 0} for shop, item in keys], key="shop,item")
    assert counts(table.post([{"item": "bc", "shop": "a", "stock": 1}])) == {"updated": 1}
    assert table.agreed() == sorted((*key, int(key == ("a", "bc"))) for key in keys)


def test_the_key_and_the_cursor_are_remembered(table):
    table.upsert(put(1, 5, "first"), put(2, 5, "first"))
    table.crash()
    reply = table.post("id,version,name\n1,4,older\n2,6,newer\n")
    assert (reply["mode"], counts(reply)) == ("upsert", {"updated": 1, "stale": 1})

    assert table.post("id,version,name\n1,1,copy\n", mode="append")["mode"] == "append"
    assert table.tuples() == [(1, 1, "copy"), (1, 5, "first"), (2, 6, "newer")]


def test_identifier_fields_are_the_key(new_table):
    table = new_table({"id": "long", "name": "string"})
    table.set_columns(table.load().schema()["fields"], identifiers=[1])
    assert [table.post(f"id,name\n1,{name}\n")["mode"] for name in "ab"] == ["upsert", "upsert"]
    assert table.tuples() == [(1, "b")]


def test_the_key_can_change(table):
    table.post("id,email\n1,a@example.com\n2,b@example.com\n", key="id")
    assert counts(table.post("id,email\n3,a@example.com\n", key="email")) == {"updated": 1}
    assert counts(table.post("id,email\n3,c@example.com\n")) == {"inserted": 1}
    assert table.tuples() == [(2, "b@example.com"), (3, "a@example.com"), (3, "c@example.com")]


def test_a_record_replaces_the_whole_row_and_may_add_a_column(versioned):
    versioned.upsert(put(1, 1, "a"), put(2, 1, "b"))
    versioned.post([{"id": 1, "version": 2, "price": 2.5}])
    assert versioned.agreed() == [(1, 2, None, 2.5), (2, 1, "b", None)]


def test_old_files_and_deletes_still_match_a_key_and_cursor_that_have_widened(new_table):
    table = new_table({"id": "int", "version": "int", "name": "string"})
    table.upsert(put(-1, 5, "old"), put(2, 5, "old"), delete(3, 5))
    second = table.upsert(put(-1, 2**40, "new"), put(2**40, 1, "new"), put(3, 4, "late"))
    assert second == {"inserted": 1, "updated": 1, "stale": 1}
    assert table.tuples() == [(-1, 2**40, "new"), (2, 5, "old"), (2**40, 1, "new")]


def test_deletes_are_by_position_and_no_data_file_is_rewritten(versioned, version):
    table = versioned
    table.upsert(*(put(key, 1, "first") for key in range(100)))
    files = {entry.path for entry in table.data_files()}
    for key in (10, 20, 30):
        table.upsert(put(key, 2, "second"), delete(key + 1, 2))
        metadata = table.load()
        audit_snapshot(table.reader, metadata, metadata.head())

    assert files < {entry.path for entry in table.data_files()}
    assert sum(entry.file["record_count"] for entry in table.data_files()) == 103
    kinds = {(entry.content, entry.file["file_format"].lower()) for entry in table.delete_files()}
    assert kinds == {(POSITION_DELETES, "parquet" if version == 2 else "puffin")}
    if version == 3:
        assert [entry.file["record_count"] for entry in table.delete_files()] == [6]
    assert table.agreed() == [
        (key, 2, "second") if key in (10, 20, 30) else (key, 1, "first")
        for key in range(100)
        if key not in (11, 21, 31)
    ]


def test_an_upgraded_table_keeps_its_position_deletes_in_the_first_vector(table):
    table.upsert(*(put(key, 1, "first") for key in (1, 2, 3)))
    table.upsert(delete(1, 2))
    table.update({"action": "upgrade-format-version", "format-version": 3})
    table.upsert(put(2, 2, "second"))
    assert table.agreed() == [(2, 2, "second"), (3, 1, "first")]
    assert table.ids() == [2, 3]


def test_a_row_moves_between_partitions_and_between_specs(versioned):
    table = versioned
    table.upsert(put(1, 1, "north"), put(2, 1, "north"))
    table.partition_by(name="identity")
    table.upsert(put(1, 2, "south"), put(3, 1, "south"), put(4, 1, "south"))
    assert table.upsert(put(1, 3, "west"), put(2, 0, "west"), delete(3, 2)) == {
        "updated": 1,
        "deleted": 1,
        "stale": 1,
    }
    assert table.agreed() == [(1, 3, "west"), (2, 1, "north"), (4, 1, "south")]
    assert table.query("SELECT id FROM {table} WHERE name = 'south'") == [(4,)]
    assert table.ids() == [1, 2, 4]


def test_rows_that_another_writer_added_are_found(versioned):
    table = versioned
    table.upsert(put(1, 5, "ours"))
    theirs = [(2, 5), (3, 5), (4, None), (5, 1), (5, 2)]
    table.append([{"id": key, "version": version, "name": "theirs"} for key, version in theirs])
    outcome = table.upsert(put(2, 6, "ours"), put(3, 4, "ours"), put(4, 0, "ours"), put(5, 3, "ours"))
    assert outcome == {"updated": 3, "stale": 1}
    assert table.agreed() == [
        (1, 5, "ours"),
        (2, 6, "ours"),
        (3, 5, "theirs"),
        (4, 0, "ours"),
        (5, 3, "ours"),
    ]


@pytest.mark.parametrize("how", ["by position", "by equality"])
def test_rows_that_another_writer_deleted_stay_deleted_and_do_not_compete(versioned, how):
    table = versioned
    table.upsert(*(put(key, 5, "first") for key in (1, 2, 3, 4)))
    if how == "by position":
        table.delete_positions(1, 2)
    else:
        table.delete_keys({"id": 1}, {"id": 2})
    assert table.upsert(put(1, 1, "again"), put(3, 6, "second")) == {"inserted": 1, "updated": 1}
    expected = [(1, 1, "again"), (3, 6, "second"), (4, 5, "first")]
    assert [tuple(row.values()) for row in table.rows()] == expected
    assert table.query("FROM {table} ORDER BY id") == expected


def test_an_upsert_follows_duckdbs_update(new_table):
    table = new_table(VERSIONED)
    table.upsert(*(put(key, 1, "first") for key in (1, 2, 3)))
    table.query("UPDATE {table} SET version = 9, name = 'duckdb' WHERE id < 3")
    assert table.upsert(put(1, 5, "older"), put(2, 10, "newer")) == {"updated": 1, "stale": 1}
    assert table.agreed() == [(1, 9, "duckdb"), (2, 10, "newer"), (3, 1, "first")]


@pytest.mark.parametrize("column", ["id", "version"])
@pytest.mark.parametrize("record", [put(2, 1, "b"), delete(2, 1)], ids=["row", "delete"])
def test_every_record_needs_a_key_and_a_cursor(table, record, column):
    absent = {name: value for name, value in record.items() if name != column}
    for lacking in (absent, record | {column: None}):
        message = table.refuse([put(1, 1, "a"), lacking], **KEYED)
        assert names_place(message, column, 2), message


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"mode": "upsert"}, "key"),
        ({"key": "serial"}, "serial"),
        ({"key": "id", "cursor": "serial"}, "serial"),
        ({"cursor": "version"}, "key"),
        ({"delete_column": "gone"}, "key"),
    ],
    ids=str,
)
def test_options_that_cannot_make_an_upsert_are_refused(table, options, cause):
    assert cause in table.refuse([put(1, 1, "a"), delete(2, 1)], **options)


@pytest.mark.parametrize("spell", [int, "key-{:09}".format], ids=["long", "string"])
def test_rows_are_found_in_the_right_row_groups_of_a_large_file(table, spell):
    rows, draw = 300_000, random.Random(1)
    table.post("", schema=f"id {'long' if spell is int else 'string'}, noise double")
    table.set_properties({"write.parquet.row-group-size-bytes": str(200_000)})
    table.post("id,noise\n" + "".join(f"{spell(2 * row)},{draw.random()}\n" for row in range(rows)))
    [file] = table.iceberg().scan().plan_files()
    assert len(file.file.split_offsets) > 3
    assert file.file.file_size_in_bytes > 2 << 20

    present = sorted(spell(2 * row) for row in {0, rows - 1, 8191, 8192, *draw.sample(range(rows), 5)})
    absent = [spell(1), spell(rows + 1), spell(2 * rows)]
    reply = table.post([{"id": key, "noise": -1.0} for key in present + absent], key="id")
    assert counts(reply) == {"inserted": 3, "updated": len(present)}
    assert table.query("SELECT count(*), count(DISTINCT id) FROM {table}") == [(rows + 3, rows + 3)]
    assert table.query("SELECT id FROM {table} WHERE noise < 0 ORDER BY id") == [
        (key,) for key in sorted(present + absent)
    ]
