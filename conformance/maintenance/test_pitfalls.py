"""Faults that users have reported against other tools' maintenance."""

import pytest

from harness.duck import duckdb_on_catalog
from harness.table_contents import ids_of
from maintenance import puffin
from maintenance.audit import audit_snapshot
from maintenance.orphans import sweep_until_gone, switch_removal
from maintenance.racing import slow_table, while_compacting
from maintenance.table import ID, Table

DELETES_OF_2 = {
    "equality, v2": (2, lambda change: change.delete_keys([{"id": 2}])),
    "equality, v3": (3, lambda change: change.delete_keys([{"id": 2}])),
    "position": (2, lambda change: change.delete_rows(change.find(lambda row: row[ID] == 2))),
    "vector": (3, lambda change: change.delete_rows(change.find(lambda row: row[ID] == 2))),
}


@pytest.mark.parametrize(("version", "delete"), DELETES_OF_2.values(), ids=DELETES_OF_2)
def test_a_delete_and_an_append_land_while_compaction_runs(lake, version, delete):
    table = slow_table(lake, version)
    change = table.change()
    delete(change)
    request = change.request()
    with while_compacting(table):
        assert table.send(request), "compaction finished first, so nothing raced"
        table.append_ids(4)
    assert table.ids() == [1, 3, 4]

    table.set_properties({"write.parquet.compression-level": "1"})
    table.maintain()
    assert (table.ids(), len(table.files())) == ([1, 3, 4], 1)
    assert table.query("SELECT id FROM {table} ORDER BY id") == [(1,), (3,), (4,)]


def test_a_delete_in_an_old_partition_lands_while_its_file_moves_to_the_new_spec(lake):
    table = slow_table(lake)
    table.partition_by(kind="identity")
    table.append_ids(4, 5, kind="b")
    table.append_ids(6, kind="b")
    table.partition_by(id="truncate[100]")
    change = table.change()
    change.delete_keys([{"id": 5}], beside=change.find(lambda row: row[ID] == 5)[0].entry)
    request = change.request()
    with while_compacting(table):
        landed = table.send(request)
    assert landed, "compaction finished first, so nothing raced"
    assert table.ids() == [1, 2, 3, 4, 6]


def test_a_file_survives_when_one_run_expires_a_tag_and_the_snapshot_that_added_it(lake, version):
    table = Table.create(lake, version=version)
    lake.configure("icebergCompaction", status="disabled")
    tag = {"ref-name": "brief", "type": "tag", "snapshot-id": table.append_ids(0), "max-ref-age-ms": 1}
    table.update({"action": "set-snapshot-ref"} | tag)
    table.commit(lambda change: [change.append([{"id": value}]) for value in (1, 2)])
    files = {entry.path for entry in table.files()}
    last = table.remove_file_of(1)
    [file_a] = files - {entry.path for entry in table.files()}
    table.set_properties({"history.expire.max-snapshot-age-ms": "1"})

    sweep_until_gone(table, file_a)
    metadata = table.load()
    assert (list(metadata.snapshots), metadata.refs) == ([last], {"main": last})
    assert Table(lake).ids() == [0, 2]


def test_only_the_stray_file_goes_when_manifests_say_s3a_and_statistics_exist(lake_with):
    lake = lake_with(day=0.05)
    switch_removal(lake, "disabled")
    lake.s3.create_bucket(Bucket=f"{lake.name}-b")
    table = Table.create(lake, location=f"s3://{lake.name}-b/t")
    other_spelling = table.location.replace("s3://", "s3a://")

    def write(change):
        change.location = other_spelling
        change.append([{"id": 1}, {"id": 2}])

    snapshot = table.commit(write)
    blob = {
        "type": "apache-datasketches-theta-v1",
        "fields": [ID],
        "snapshot-id": snapshot,
        "sequence-number": 1,
    }
    body, path = puffin.file_of(b"sketch", blob), f"{other_spelling}/metadata/1.stats"
    table.store.put(path, body)
    statistics = {
        "snapshot-id": snapshot,
        "statistics-path": path,
        "file-size-in-bytes": len(body),
        "file-footer-size-in-bytes": len(body) - puffin.BLOB_OFFSET - len(b"sketch"),
        "blob-metadata": [blob],
    }
    table.update({"action": "set-statistics", "snapshot-id": snapshot, "statistics": statistics})
    needed, stray = table.stored(), f"{table.location}/data/stray.parquet"
    table.store.put(stray, b"stray")

    switch_removal(lake, "enabled")
    sweep_until_gone(table, stray)
    assert table.stored() == needed
    assert Table(lake).ids() == [1, 2]


def test_duckdbs_manifest_lists_are_read_and_others_judge_the_result(lake):
    with duckdb_on_catalog(lake.server, lake.name) as duck:
        duck.execute("CREATE TABLE lake.sales.events (id bigint, kind varchar)")
        duck.execute("INSERT INTO lake.sales.events VALUES (1, 'a'), (2, 'b')")
        duck.execute("INSERT INTO lake.sales.events VALUES (3, 'c')")
        duck.execute("DELETE FROM lake.sales.events WHERE id = 2")
    table = Table(lake)
    assert table.delete_files()
    table.maintain()

    assert len(table.files()) == 1
    assert table.missing() == set()
    assert table.query("SELECT id FROM {table} ORDER BY id") == [(1,), (3,)]
    assert ids_of(lake.catalog.load_table("sales.events")) == [1, 3]


def test_a_manifest_list_without_a_format_version_is_read(lake, version):
    table = Table.create(lake, version=version)
    table.append_ids(1, 2)
    change = table.change()
    change.delete_keys([{"id": 2}])
    request = change.request()
    path = request["updates"][0]["snapshot"]["manifest-list"]
    table.store.put(path, table.store.get(path).replace(b"format-version", b"something-else"))
    assert table.send(request)
    table.maintain()
    assert (table.ids(), len(table.files())) == ([1], 1)
    audit_snapshot(table.reader, table.load(), table.load().head())


@pytest.mark.parametrize("order", [{}, {"id": "desc"}], ids=["packed", "sorted"])
def test_row_lineage_is_unchanged_by_one_compaction_after_another(lake, order):
    def lineage():
        metadata = table.load()
        return {row.values[ID]: row.lineage for row in table.reader.rows(metadata, metadata.head())}

    table = Table.create(lake, version=3)
    table.sort_by(**order)
    table.append_ids(1, 2, 3)
    table.append_ids(4)
    table.delete_positions(2)
    table.maintain()
    assert (lineage(), len(table.files())) == ({1: (0, 1), 3: (2, 1), 4: (3, 2)}, 1)

    table.append_ids(5)
    expected = lineage()
    table.maintain()
    assert (lineage(), len(table.files())) == (expected, 1)
    by_duckdb = table.query("SELECT id, _row_id, _last_updated_sequence_number FROM {table}")
    assert {value: tuple(rest) for value, *rest in by_duckdb} == expected
