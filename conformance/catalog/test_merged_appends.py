"""Appends that race. PyIceberg's retries are off, so any 409 fails the writer."""

from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest
from pyiceberg.exceptions import CommitFailedException
from pyiceberg.io import load_file_io
from pyiceberg.schema import Schema
from pyiceberg.types import DoubleType, LongType, NestedField

from harness.catalog import error_of
from harness.commits import LightWriter
from harness.protocols import TABLES, object_at, s3_properties
from harness.table_contents import (
    append_each,
    data_files,
    history_of,
    ids_of,
    operations,
    reachable_files,
    snapshot_ids,
)
from harness.warehouse import EVENTS, Warehouse

EVENTS_PATH = f"{TABLES}/events"
MERGE = "nunatak.merge-appends"
KEYED = Schema(NestedField(1, "id", LongType(), required=True), EVENTS.fields[1], identifier_field_ids=[1])


def create(lake, properties=None, **options):
    return lake.create_table(properties={"commit.retry.num-retries": "0"} | (properties or {}), **options)


def load(lake):
    return lake.catalog.load_table("sales.events")


def create_twins(lake, properties=None, **options):
    """Two writers' views of a table that holds the id 0."""
    table = create(lake, properties, **options)
    append_each(table, [0])
    return table, load(lake)


def rows(table, *ids):
    return pa.Table.from_pylist([{"id": value} for value in ids], table.schema().as_arrow())


def fast_append(table, file):
    with table.transaction() as transaction, transaction.update_snapshot().fast_append() as update:
        update.append_data_file(file)


WAYS = {
    "append": lambda table, value, file: append_each(table, [value]),
    "add_files": lambda table, value, file: table.add_files([file.file_path]),
    "fast_append": lambda table, value, file: fast_append(table, file),
}


def test_32_writers_of_50_appends_meet_no_conflict(new_server):
    """Every append is built on the empty table, so all but one must be merged."""
    lake = Warehouse(new_server())
    table = create(lake)
    writer = LightWriter(lake.server, table)

    def write(first):
        requests = map(writer.append_request, range(first, first + 50))
        return {
            lake.rest.send("POST", f"{EVENTS_PATH}?snapshots=refs", each).status_code for each in requests
        }

    with ThreadPoolExecutor(32) as pool:
        assert list(pool.map(write, range(0, 1600, 50))) == [{200}] * 32
    assert operations(table).count("append") == 1600
    # PyIceberg would take longer to read 1600 files than they took to write.
    lake.maintain()
    assert ids_of(table) == list(range(1600))


@pytest.mark.parametrize("way", WAYS)
def test_racing_pyiceberg_writers_land_every_row_once(lake, bucket, way):
    table = create(lake)
    writer = LightWriter(lake.server, table)
    files = [writer.row_file(value, f"s3://{bucket}/{value}.parquet") for value in range(32)]
    # Vended keys cannot read a file that the table does not yet name, and `add_files` must.
    views = [load(lake) for _ in range(8)]
    for view in views:
        view.io = load_file_io(s3_properties(lake.server))

    def write(number):
        for value in range(number, len(files), len(views)):
            WAYS[way](views[number], value, files[value])

    with ThreadPoolExecutor(len(views)) as pool:
        list(pool.map(write, range(len(views))))
    assert ids_of(table) == list(range(32))


@pytest.mark.parametrize("format_version", ["1", "2"])
def test_a_merged_append_keeps_its_id_and_gets_a_new_parent_and_totals(lake, format_version):
    table, stale = create_twins(lake, {"format-version": format_version})
    *_, head = append_each(table, [1, 2])
    with stale.transaction() as transaction:
        transaction.append(rows(stale, 3, 4))
        sent = transaction.table_metadata.current_snapshot()

    merged = table.refresh().current_snapshot()
    assert (merged.snapshot_id, merged.parent_snapshot_id) == (sent.snapshot_id, head)
    totals = [merged.summary[name] for name in ("added-records", "total-records", "total-data-files")]
    assert totals == ["2", "5", "4"]
    entries = [entry for each in merged.manifests(table.io) for entry in each.fetch_manifest_entry(table.io)]
    expected = [1, 2, 3, 4] if format_version == "2" else [0] * 4
    assert sorted(entry.sequence_number for entry in entries) == expected
    assert ids_of(table) == [0, 1, 2, 3, 4]


def test_in_format_3_a_merged_append_gets_row_ids_of_its_own(lake, rest):
    table = create(lake, {"format-version": "3"})
    writer = LightWriter(lake.server, table)
    for value in range(3):
        metadata = rest.post(EVENTS_PATH, writer.append_request(value))["metadata"]
    first_ids = [snapshot.first_row_id for snapshot in history_of(table)]
    assert first_ids == sorted(set(first_ids))
    assert metadata["next-row-id"] > first_ids[-1]
    assert ids_of(table) == [0, 1, 2]


def test_appends_are_merged_on_a_branch(lake):
    table = create(lake)
    [first] = append_each(table, [0])
    table.manage_snapshots().create_branch(first, "audit").commit()
    for value, view in enumerate([load(lake), load(lake)], start=1):
        view.append(rows(view, value), branch="audit")
    assert ids_of(table) == [0]
    assert ids_of(table, snapshot_id=table.refs()["audit"].snapshot_id) == [0, 1, 2]


def test_appends_to_different_branches_do_not_conflict(lake):
    table = create(lake)
    [first] = append_each(table, [0])
    table.manage_snapshots().create_branch(first, "audit").commit()
    stale = load(lake)
    table.append(rows(table, 1), branch="audit")
    append_each(stale, [2])
    assert ids_of(table) == [0, 2]


def test_a_merged_append_whose_reply_was_lost_lands_once(lake):
    table, stale = create_twins(lake)
    append_each(table, [1])
    hooks = stale.catalog._session.hooks["response"]

    def lose_reply(response, **options):
        hooks.clear()
        append_each(table.refresh(), [3])
        return response.connection.send(response.request, **options)

    hooks.append(lose_reply)
    append_each(stale, [2])
    assert ids_of(table) == [0, 1, 2, 3]


def test_copies_of_an_append_that_arrive_together_land_once(lake, rest):
    table, stale = create_twins(lake)
    append_each(table, [1])
    request = LightWriter(lake.server, stale).append_request(2)
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(lambda _: rest.send("POST", EVENTS_PATH, request).status_code, range(8))) == {200}
    assert ids_of(table) == [0, 1, 2]


@pytest.mark.parametrize("way", ["add_files", "fast_append"])
@pytest.mark.parametrize("compacted", [False, True], ids=["at once", "after compaction"])
def test_two_writers_cannot_add_the_same_path(lake, way, compacted):
    table, stale = create_twins(lake)
    file = LightWriter(lake.server, table).row_file(1)
    WAYS[way](table, 1, file)
    if compacted:
        lake.maintain()
    with pytest.raises(CommitFailedException):
        WAYS[way](stale, 1, file)
    assert ids_of(table) == [0, 1]


def test_two_racing_overwrites_have_one_winner(lake):
    views = create_twins(lake, {MERGE: "true"})

    def overwrite(value):
        try:
            views[value - 1].overwrite(rows(views[0], value))
        except CommitFailedException:
            return None
        return value

    with ThreadPoolExecutor(2) as pool:
        [winner] = filter(None, pool.map(overwrite, [1, 2]))
    assert ids_of(views[0]) == [winner]


@pytest.mark.parametrize("merge", ["true", "false"])
def test_an_append_that_lost_only_to_compaction_is_always_merged(lake, merge):
    table = create(lake, {MERGE: merge})
    append_each(table, [0, 1])
    lake.maintain()
    append_each(table, [2])
    assert operations(table) == ["append", "append", "replace", "append"]
    assert (len(data_files(table)), ids_of(table)) == (2, [0, 1, 2])


def test_an_append_that_folds_old_manifests_is_merged_and_survives_the_writers_clean_up(lake):
    folding = {"commit.manifest-merge.enabled": "true", "commit.manifest.min-count-to-merge": "2"}
    table, stale = create_twins(lake, folding)
    append_each(table, [1])
    before = lake.stored_files(table)
    with stale.transaction() as transaction:
        transaction.append(rows(stale, 2))
        [folded] = transaction.table_metadata.current_snapshot().manifests(stale.io)
        assert (folded.added_files_count, folded.existing_files_count) == (1, 1)
        written = lake.stored_files(table) - before

    # Java deletes what it wrote and cannot find in the snapshot that landed.
    for unused in written - reachable_files(table):
        lake.s3.delete_object(**object_at(unused))
    assert ids_of(table) == [0, 1, 2]


def test_two_upserts_of_a_new_key_do_not_both_insert_it(lake):
    table, stale = create_twins(lake, schema=KEYED)
    table.upsert(rows(table, 1))
    with pytest.raises(CommitFailedException):
        stale.upsert(rows(stale, 1))
    assert ids_of(table) == [0, 1]


@pytest.mark.parametrize(
    ("schema", "rewritten", "properties", "merged"),
    [
        (EVENTS, False, {MERGE: "false"}, False),
        (EVENTS, True, {}, False),
        (EVENTS, True, {MERGE: "true"}, True),
        (KEYED, False, {MERGE: "true"}, True),
    ],
    ids=["turned off", "once overwritten", "once overwritten, turned on", "keyed, turned on"],
)
def test_the_tables_history_and_property_decide_whether_to_merge(lake, schema, rewritten, properties, merged):
    table, _ = create_twins(lake, properties, schema=schema)
    if rewritten:
        table.overwrite(rows(table, 0))
    request = LightWriter(lake.server, table).append_request(2)
    append_each(table, [1])
    assert lake.rest.send("POST", EVENTS_PATH, request).status_code == (200 if merged else 409)
    assert ids_of(table) == ([0, 1, 2] if merged else [0, 1])


@pytest.mark.parametrize("marker", ["flink.max-committed-checkpoint-id", "kafka.connect.offsets", "our.own"])
def test_an_append_with_a_marker_in_its_summary_keeps_its_conflict(lake, marker):
    table, stale = create_twins(lake)
    table.append(rows(table, 1), {marker: "7"})
    with pytest.raises(CommitFailedException):
        stale.append(rows(stale, 1), {marker: "7"})
    assert ids_of(table) == [0, 1]


MEANWHILE = {
    "delete": lambda table: table.delete("id = 0"),
    "schema": lambda table: table.update_schema().add_column("price", DoubleType()).commit(),
    "spec": lambda table: table.update_spec().add_identity("kind").commit(),
    "rollback": lambda table: table.manage_snapshots().rollback_to_snapshot(snapshot_ids(table)[0]).commit(),
}


@pytest.mark.parametrize("change", MEANWHILE)
def test_an_append_is_not_merged_across_another_kind_of_change(lake, change):
    table, stale = create_twins(lake, {MERGE: "true"})
    append_each(stale, [1])
    MEANWHILE[change](table.refresh())
    append_each(table, [2])
    with pytest.raises(CommitFailedException):
        append_each(stale, [3])
    assert 3 not in ids_of(table)


def test_an_overwrite_that_calls_itself_an_append_is_not_merged(lake, rest):
    table, stale = create_twins(lake)
    append_each(table, [1])
    writer = LightWriter(lake.server, stale)
    request = writer.request(writer.row_file(2), keep_old_files=False)
    assert error_of(rest.send("POST", EVENTS_PATH, request)) == (409, "CommitFailedException")
    assert ids_of(table) == [0, 1]
