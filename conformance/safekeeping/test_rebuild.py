import json
import shutil

import pytest
from botocore.exceptions import ClientError

from harness.warehouse import Warehouse
from safekeeping.contents import ids, table_ids

VIEW = {
    "name": "recent",
    "schema": {"type": "struct", "fields": [{"id": 1, "name": "id", "type": "long", "required": False}]},
    "view-version": {
        "version-id": 1,
        "timestamp-ms": 1,
        "schema-id": 0,
        "summary": {},
        "default-namespace": ["sales"],
        "representations": [{"type": "sql", "sql": "select 1", "dialect": "spark"}],
    },
    "properties": {},
}


@pytest.fixture
def lake(server):
    return Warehouse(server)


def table_with(lake, name, *numbers):
    table = lake.create_table(name, ids().schema)
    table.append(ids(*numbers))
    return table


def rebuild(server, *flags, status=0):
    result = server.cli("rebuild-catalog", "--data", server.data_dir, "--json", *flags, check=False)
    assert result.returncode == status, result.stderr
    return {each["table"]: each for each in json.loads(result.stdout)["tables"]}


def assert_does_not_start(server):
    with pytest.raises(RuntimeError, match="exited with 1"):
        server.start()
    assert "the catalog is lost" in server.log_text().splitlines()[-1]


def test_tables_come_back_and_commits_that_may_have_failed_are_reported(server, lake):
    quiet, busy = table_with(lake, "quiet", 1), table_with(lake, "busy", 1)
    dropped = table_with(lake, "dropped", 1)
    lake.rest.send("POST", "namespaces/sales/views", VIEW).raise_for_status()
    lake.configure("icebergCompaction", "quiet", status="disabled")
    arn = lake.s3tables.get_table(**lake.address("quiet"))["tableARN"]
    # A file that no commit was ever tried for.
    stray = lake.key_of(f"{quiet.location()}/metadata/00099-stray.metadata.json")
    lake.s3.put_object(Bucket=lake.name, Key=stray, Body=quiet.metadata.model_dump_json())
    lake.catalog.drop_table("sales.dropped")
    # A stop brings the copy of the names up to date, and the next update is ten seconds after the start.
    server.restart()
    earlier = busy.current_snapshot().snapshot_id
    busy.append(ids(2))
    fresh = table_with(lake, "fresh", 7)
    server.kill()
    shutil.rmtree(server.data_dir / "catalog")

    assert_does_not_start(server)
    planned = rebuild(server, "--dry-run")
    assert_does_not_start(server)
    tables = rebuild(server)
    assert tables == planned
    nameless = f"recovered.t_{id_of(tables, fresh).replace('-', '')}"
    assert {name: (each["state"], each["metadata_location"]) for name, each in tables.items()} == {
        lake.full_name("quiet"): ("confirmed", quiet.metadata_location),
        lake.full_name("busy"): ("unconfirmed", busy.metadata_location),
        f"{lake.name}.{nameless}": ("unconfirmed", fresh.metadata_location),
        None: ("dropped", dropped.metadata_location),
    }
    assert tables[lake.full_name("busy")]["earlier_snapshot_id"] == earlier
    again = server.cli("rebuild-catalog", "--data", server.data_dir, check=False)
    assert "the catalog is not lost" in again.stderr

    server.start()
    busy.append(ids(3))
    assert table_ids(server, "sales.busy", lake.name) == [1, 2, 3]
    assert table_ids(server, nameless, lake.name) == [7]
    assert lake.catalog.list_views("sales") == [("sales", "recent")]
    assert lake.s3tables.get_table(**lake.address("quiet"))["tableARN"] == arn
    settings = lake.s3tables.get_table_maintenance_configuration(**lake.address("quiet"))["configuration"]
    assert settings["icebergCompaction"]["status"] == "disabled"
    [task] = quiet.scan().plan_files()
    with pytest.raises(ClientError, match="can still reach"):
        lake.s3.delete_object(Bucket=lake.name, Key=lake.key_of(task.file.file_path))
    assert server.cli_json("check")["findings"] == []


def id_of(tables, table):
    [found] = [each["id"] for each in tables.values() if each["metadata_location"] == table.metadata_location]
    return found


def test_an_older_file_is_taken_only_with_leave(server, lake):
    table = table_with(lake, "events", 1)
    server.restart()
    table.append(ids(2))
    server.cli("table", "force-delete", table.current_snapshot().manifest_list)
    server.kill()
    shutil.rmtree(server.data_dir / "catalog")

    refused = rebuild(server, status=1)[lake.full_name()]
    assert (refused["state"], table.metadata_location in refused["problems"][0]) == ("failed", True)
    assert_does_not_start(server)
    assert rebuild(server, "--accept-losses")[lake.full_name()]["problems"] == refused["problems"]
    server.start()
    assert table_ids(server, lake=lake.name) == [1]


def test_a_creation_that_was_cut_short_does_not_keep_its_table_bucket(server, lake, tmp_path):
    """The earlier catalog beside the later index is what a crash just before the pointer's sync leaves."""
    server.stop()
    shutil.copytree(server.data_dir / "catalog", tmp_path / "catalog")
    server.start()
    first_file = lake.key_of(lake.create_table().metadata_location)
    server.kill()
    shutil.rmtree(server.data_dir / "catalog")
    shutil.move(tmp_path / "catalog", server.data_dir)
    server.start()
    lake.catalog.drop_namespace("sales")

    lookalike = first_file.replace("00000-", "00000-own-")
    lake.s3.put_object(Bucket=lake.name, Key=lookalike, Body=b"{}")
    with pytest.raises(ClientError, match="is not empty"):
        lake.s3tables.delete_table_bucket(tableBucketARN=lake.arn)
    lake.s3.delete_object(Bucket=lake.name, Key=lookalike)
    lake.s3.head_object(Bucket=lake.name, Key=first_file)
    lake.s3tables.delete_table_bucket(tableBucketARN=lake.arn)
