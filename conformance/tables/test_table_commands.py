"""`nunatak table list|show|history|rollback|maintain`."""

import pytest

from harness.table_contents import append, append_each, data_files, ids_of


def test_list_names_tables_of_every_namespace(lake):
    schema = lake.create_table().schema()
    lake.catalog.create_namespace("archive")
    lake.catalog.create_table("archive.old", schema)
    listed = [item["table"] for item in lake.server.cli_json("table", "list")]
    assert [name for name in listed if name.startswith(lake.name)] == [
        f"{lake.name}.archive.old",
        lake.full_name(),
    ]
    assert lake.full_name() in lake.server.cli("table", "list").stdout


def test_show_describes_the_current_snapshot(lake):
    table = lake.create_table()
    append(table, [{"id": 1}, {"id": 2}])
    current = append(table, [{"id": 3}])
    expected = {
        "table": lake.full_name(),
        "location": table.location(),
        "metadata_location": table.metadata_location,
        "format_version": 2,
        "current_snapshot_id": current,
        "snapshots": 2,
        "records": 3,
        "data_files": 2,
        "delete_files": 0,
        "bytes": sum(task.file.file_size_in_bytes for task in table.scan().plan_files()),
        "schema": [
            {"name": "id", "type": "long", "required": False},
            {"name": "kind", "type": "string", "required": False},
        ],
    }
    shown = lake.server.cli_json("table", "show", lake.full_name())
    assert {key: shown[key] for key in expected} == expected
    assert table.location() in lake.server.cli("table", "show", lake.full_name()).stdout


def test_an_empty_table_can_be_shown_and_maintained(lake):
    table = lake.create_table()
    lake.maintain()
    shown = lake.server.cli_json("table", "show", lake.full_name())
    assert (shown["current_snapshot_id"], shown["records"], shown["data_files"]) == (None, 0, 0)
    assert shown["metadata_location"] == table.metadata_location
    assert lake.server.cli_json("table", "history", lake.full_name()) == []


def test_history_is_oldest_first(lake):
    table = lake.create_table()
    first, second = append_each(table, [1, 2])
    table.delete("id = 1")
    history = lake.server.cli_json("table", "history", lake.full_name())
    assert [
        (item["snapshot_id"], item["parent_id"], item["operation"], item["current"]) for item in history
    ] == [
        (first, None, "append", False),
        (second, first, "append", False),
        (table.current_snapshot().snapshot_id, second, "delete", True),
    ]
    assert history[0]["summary"]["added-records"] == "1"
    assert str(second) in lake.server.cli("table", "history", lake.full_name()).stdout


def test_rollback_restores_a_snapshot_and_later_commits_build_on_it(lake):
    table = lake.create_table()
    first, _ = append_each(table, [1, 2])
    lake.server.cli("table", "rollback", lake.full_name(), str(first))
    assert ids_of(table) == [1]
    history = lake.server.cli_json("table", "history", lake.full_name())
    assert [item["current"] for item in history] == [True, False]

    append_each(table, [3])
    assert ids_of(table) == [1, 3]


def test_rollback_to_an_unknown_snapshot_changes_nothing(lake):
    table = lake.create_table()
    append_each(table, [1, 2])
    result = lake.server.cli("table", "rollback", lake.full_name(), "424242", check=False)
    assert result.returncode != 0
    assert "424242" in result.stderr
    assert ids_of(table) == [1, 2]


def test_maintain_waits_for_its_jobs_and_reports_them(lake):
    table = lake.create_table()
    append_each(table, [1, 2])
    report = lake.maintain()
    assert report["compaction"]["status"] == report["expiry"]["status"] == "Successful"
    assert len(data_files(table)) == 1

    job = lake.server.cli_json("table", "show", lake.full_name())["jobs"]["compaction"]
    assert job["status"] == "Successful"
    assert job["last_run"]


@pytest.mark.parametrize(
    "command",
    [
        "show",
        "history",
        "maintain",
        "rollback 1",
        "jobs",
        "pause",
        "resume",
        "tag",
        "undrop",
        "purge",
        "erase --where id=1",
    ],
)
def test_a_missing_table_is_named_on_standard_error(lake, command):
    name, *arguments = command.split()
    result = lake.server.cli("table", name, lake.full_name("absent"), *arguments, check=False)
    assert (result.returncode != 0, result.stdout) == (True, "")
    assert "absent" in result.stderr


def test_a_name_without_its_bucket_is_explained(server):
    result = server.cli("table", "show", "events", check=False)
    assert result.returncode != 0
    assert "bucket.namespace.table" in result.stderr.lower()
