"""The grace period of a dropped table: `table dropped`, `table undrop` and `table purge`."""

import time
from datetime import datetime, timedelta

import pytest

from harness.protocols import object_at
from harness.waiting import wait_until
from harness.warehouse import Warehouse
from maintenance.orphans import sweep_until_gone, switch_removal
from maintenance.table import Table
from wire.expect import denied, status_of

DROPS = {
    "purge": lambda lake: lake.catalog.purge_table("sales.events"),
    "plain": lambda lake: lake.catalog.drop_table("sales.events"),
    "s3tables": lambda lake: lake.s3tables.delete_table(**lake.address()),
}
purge = DROPS["purge"]


def table_of(lake, *ids, **options):
    table = Table.create(lake, **options)
    table.append_each(ids)
    return table


def dropped(lake):
    return [each for each in lake.server.cli_json("table", "dropped") if each["table"].startswith(lake.name)]


def wait_until_empty(lake, location):
    wait_until(lambda: not lake.stored_under(location), "the purge", timeout=20, interval=0.05)


@pytest.mark.parametrize("drop", DROPS.values(), ids=DROPS)
def test_a_table_comes_back_with_its_id_settings_history_and_guard(lake, drop):
    def state():
        settings = lake.s3tables.get_table_maintenance_configuration(**lake.address())
        return table.load(), settings["tableARN"], settings["configuration"]

    table = table_of(lake, 1, 2)
    lake.configure("icebergCompaction", targetFileSizeMB=64)
    before = state()
    drop(lake)
    assert lake.catalog.list_tables("sales") == []
    assert [each["table"] for each in dropped(lake)] == [table.full_name]

    table.command("undrop")
    assert (state(), dropped(lake)) == (before, [])
    with denied():
        lake.s3.delete_object(**object_at(table.files()[0].path))
    table.append_ids(3)
    table.maintain()
    assert (table.ids(), len(table.files())) == ([1, 2, 3], 1)


def test_the_grace_is_seven_days_and_survives_a_crash(new_server):
    lake = Warehouse(new_server())
    table = table_of(lake, 1)
    purge(lake)
    [listed] = dropped(lake)
    assert datetime.fromisoformat(listed["purge_at"]) - datetime.fromisoformat(
        listed["dropped"]
    ) == timedelta(7)
    assert table.full_name in lake.server.cli("table", "dropped").stdout
    lake.server.kill()
    lake.server.start()
    assert dropped(lake) == [listed]
    table.command("undrop")
    assert table.ids() == [1]


def test_the_files_go_when_the_grace_ends_unless_the_table_came_back_or_was_not_purged(lake_with):
    lake = lake_with(day=0.25)
    restored, plain, table = (
        table_of(lake, 1, name="restored"),
        table_of(lake, 2, name="plain"),
        table_of(lake, 3),
    )
    location, files_of_plain = table.location, plain.reachable()
    lake.catalog.purge_table("sales.restored")
    restored.command("undrop")
    lake.catalog.drop_table("sales.plain")
    started = time.monotonic()
    purge(lake)

    wait_until_empty(lake, location)
    assert time.monotonic() - started >= 7 * 0.25
    assert "events" in table.refusal("undrop")
    assert restored.ids() == [1]
    assert all(map(plain.store.exists, files_of_plain))


def test_without_a_grace_a_purge_starts_at_once(new_server):
    lake = Warehouse(new_server(config="[maintenance]\ndrop_grace_days = 0"))
    table = table_of(lake, 1)
    location = table.location
    purge(lake)
    wait_until_empty(lake, location)
    assert "events" in table.refusal("undrop")


def test_purge_ends_the_grace_and_never_touches_a_live_table(lake):
    table = table_of(lake, 1)
    location = table.location
    assert "events" in table.refusal("purge")
    purge(lake)
    successor = table_of(lake, 2)
    table.command("purge")
    wait_until_empty(lake, location)
    assert (dropped(lake), successor.ids()) == ([], [2])


def test_the_newest_table_of_a_name_comes_back_first(lake):
    for value in (1, 2):
        table_of(lake, value)
        purge(lake)
    table = table_of(lake, 3)
    assert "exists" in table.refusal("undrop")
    table.command("undrop", "--as", lake.full_name("second"))
    table.command("undrop", "--as", lake.full_name("first"))
    assert [Table(lake, name).ids() for name in ("first", "second", "events")] == [[1], [2], [3]]


def test_a_missing_namespace_is_named_and_can_be_made_again(lake):
    table = table_of(lake, 1)
    purge(lake)
    lake.catalog.drop_namespace("sales")
    assert "namespace" in table.refusal("undrop").lower()
    lake.catalog.create_namespace("sales")
    table.command("undrop")
    assert table.ids() == [1]


def test_a_missing_file_is_named(lake):
    table = table_of(lake, 1)
    [entry] = table.files()
    lake.catalog.drop_table("sales.events")
    table.store.delete(entry.path)
    assert entry.path in table.refusal("undrop")
    assert lake.catalog.list_tables("sales") == []


def test_a_new_table_takes_the_location_at_once_and_the_old_files_go_as_its_orphans(lake_with):
    lake = lake_with(day=0.05)
    switch_removal(lake, "disabled")
    lake.s3.create_bucket(Bucket=f"{lake.name}-files")
    location = f"s3://{lake.name}-files/events"
    old = table_of(lake, 1, location=location)
    old_files = old.stored()
    purge(lake)
    new = table_of(lake, 2, name="new", location=location)
    assert "events" in old.refusal("undrop")

    switch_removal(lake, "enabled")
    for path in old_files:
        sweep_until_gone(new, path)
    assert (new.stored(), new.ids()) == (new.reachable(), [2])


def test_a_table_registered_during_the_grace_outlives_the_purge(lake):
    old, control = table_of(lake, 1), table_of(lake, 2, name="control")
    file, location = old.load().file, control.location
    purge(lake)
    lake.catalog.register_table("sales.again", file)
    old.attempt("purge")
    lake.catalog.purge_table("sales.control")
    control.command("purge")
    wait_until_empty(lake, location)
    assert Table(lake, "again").ids() == [1]


def test_deleting_the_table_bucket_purges_at_once(lake):
    table_of(lake, 1)
    purge(lake)
    lake.catalog.drop_namespace("sales")
    lake.s3tables.delete_table_bucket(tableBucketARN=lake.arn)
    assert status_of(lake.s3.head_bucket, Bucket=lake.name) == 404
    assert dropped(lake) == []


def test_a_purge_that_must_leave_files_says_so_and_keeps_their_folder_taken(lake):
    table = table_of(lake, 1, properties={"gc.enabled": "false"})
    purge(lake)
    assert table.command("purge")["files_remain"]
    table.command("undrop")
    assert table.ids() == [1]
