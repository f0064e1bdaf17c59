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


def test_a_list_first_named_as_statistics_is_still_checked(lake, root):
    table = root.create("rest")
    [first] = append_each(table, [1])
    missing = describe(f"{table.location()}/data/missing.parquet", 100)
    request = LightWriter(lake.server, table).request(missing)
    statistics = {
        "snapshot-id": first,
        "statistics-path": request["updates"][0]["snapshot"]["manifest-list"],
        "file-size-in-bytes": 1,
        "file-footer-size-in-bytes": 1,
        "blob-metadata": [],
    }
    naming = {"requirements": [], "updates": [{"action": "set-statistics", "statistics": statistics}]}
    assert root.commit("rest", table, naming).verdict == "ok"
    verdict, message = root.commit("rest", table, request)
    assert (verdict, missing.file_path in message) == ("invalid", True)


def test_the_folder_that_a_table_moved_from_stays_its_own(lake, root, bucket):
    table = root.create("rest")
    move = {"requirements": [], "updates": [{"action": "set-location", "location": f"s3://{bucket}/moved"}]}
    left = table.location()
    assert root.commit("rest", table, move).verdict == "ok"
    squatter = {"name": "squatter", "location": left, "schema": table.schema().model_dump()}
    reply = lake.rest.send("POST", "namespaces/sales/tables", squatter)
    assert (reply.status_code, "overlaps" in reply.text) == (400, True)
