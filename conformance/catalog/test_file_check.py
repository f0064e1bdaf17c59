"""A commit must name files that exist, on each protocol."""

from harness.commits import LightWriter, describe
from harness.protocols import Caller, object_at
from harness.table_contents import append_each, data_files, ids_of
from harness.warehouse import Warehouse


def test_a_missing_file_or_a_wrong_size_is_refused_by_name(lake, root, protocol):
    table = root.create(protocol)
    writer = LightWriter(lake.server, table)
    stored, before = writer.row_file(1), table.metadata_location
    for file in (
        describe(f"{table.location()}/data/missing.parquet", 100),
        describe("s3://never-made/a.parquet", 100),
        describe(stored.file_path, stored.file_size_in_bytes + 1),
    ):
        verdict, message = root.commit(protocol, table, writer.request(file))
        assert verdict == "invalid"
        assert file.file_path in message
    assert table.refresh().metadata_location == before
    assert root.commit(protocol, table, writer.request(stored)).verdict == "ok"


def test_a_missing_or_damaged_manifest_is_refused_by_name(lake, root, protocol):
    table = root.create(protocol)
    writer = LightWriter(lake.server, table)
    for spoil in (lake.s3.delete_object, lambda **names: lake.s3.put_object(**names, Body=b"Obj\x01 torn")):
        for is_list in (True, False):
            before = lake.stored_files(table)
            request = writer.append_request(1)
            listing = request["updates"][0]["snapshot"]["manifest-list"]
            [manifest] = [path for path in lake.stored_files(table) - before - {listing} if ".avro" in path]
            spoilt = listing if is_list else manifest
            spoil(**object_at(spoilt))
            verdict, message = root.commit(protocol, table, request)
            assert verdict == "invalid"
            assert spoilt in message
    assert table.refresh().snapshots() == []


def test_a_position_delete_must_name_a_live_file(lake, root, protocol):
    table = root.create(protocol)
    append_each(table, [1, 2])
    replaced = data_files(table).pop()
    lake.maintain()
    [live] = data_files(table)
    writer = LightWriter(lake.server, table)
    for target, verdict in ((replaced, "invalid"), (live, "ok")):
        assert root.commit(protocol, table, writer.request(writer.position_delete(target))).verdict == verdict
    assert len(ids_of(table)) == 1


def test_a_refused_commit_leaves_its_files_free_to_delete(lake, root, protocol):
    table = root.create(protocol)
    before = lake.stored_files(table)
    writer = LightWriter(lake.server, table)
    request = writer.request(describe(writer.row_file(1).file_path, 1))
    assert root.commit(protocol, table, request).verdict == "invalid"
    for location in lake.stored_files(table) - before:
        lake.s3.delete_object(**object_at(location))
    assert lake.stored_files(table) == before


def test_the_check_can_be_turned_off(new_server):
    lake = Warehouse(new_server(config="[catalog]\ncheck_files = false"))
    table = lake.create_table()
    missing = f"{table.location()}/data/missing.parquet"
    request = LightWriter(lake.server, table).request(describe(missing, 100))
    assert Caller(lake).commit("rest", table, request).verdict == "ok"
    assert data_files(table) == {missing}
