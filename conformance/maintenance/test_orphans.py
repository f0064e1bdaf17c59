"""Orphan removal, on a server whose day lasts a twentieth of a second."""

import time

import pytest

from harness.waiting import wait_until
from maintenance.orphans import JOB, sweep_until_gone, switch_removal
from maintenance.table import Table

DAY = 0.05
UNREFERENCED, NON_CURRENT = 3 * DAY, 10 * DAY
FOR_EVER = 1_000_000


@pytest.fixture
def lake(lake_with):
    """Removal is off at first, so that it takes no upload from a slow commit."""
    lake = lake_with(day=DAY)
    switch_removal(lake, "disabled")
    return lake


def table_with_a_row(lake, name="events", **options):
    table = Table.create(lake, name, **options)
    lake.configure("icebergCompaction", name, status="disabled")
    lake.configure("icebergSnapshotManagement", name, status="disabled")
    table.append_ids(1)
    return table


def put_stray(table, name="data/stray.parquet"):
    table.store.put(path := f"{table.location}/{name}", b"stray")
    return path


def give_both_phases_time(table):
    """Returns what the last run reported."""
    for pause in (UNREFERENCED, NON_CURRENT):
        time.sleep(pause + DAY)
        report = table.attempt("maintain")
    return report


def test_a_stray_file_goes_unasked_by_default(lake_with):
    lake = lake_with(day=DAY, quiet="50ms")
    table = Table.create(lake)
    settings = lake.s3tables.get_table_bucket_maintenance_configuration(tableBucketARN=lake.arn)
    assert settings["configuration"][JOB]["status"] == "enabled"
    stray = put_stray(table)
    wait_until(lambda: not table.store.exists(stray), "orphan removal", timeout=20)
    assert table.stored() == table.reachable()
    wait_until(lambda: lake.job_status(JOB)["status"] == "Successful", "the job's status", timeout=20)


def test_strays_go_from_every_folder_and_nothing_else_does(lake):
    table = table_with_a_row(lake)
    table.set_ref("old", table.append_ids(2), "tag")
    table.remove_file_of(2)
    table.append([{"id": 3}], "staging")
    table.delete_positions(1)
    needed = table.stored()
    table.store.put(neighbour := f"{table.location}-2/data/file", b"another's")
    strays = [put_stray(table, name) for name in ("data/a b+%20.parquet", "metadata/x.avro", "tmp/x", "x")]

    switch_removal(lake, "enabled")
    for stray in strays:
        sweep_until_gone(table, stray)
    assert table.stored() == needed
    assert table.store.exists(neighbour)
    assert "orphans" in {run["job"] for run in table.command("jobs")["history"]}


def test_the_second_phase_starts_at_the_mark_however_old_the_file_is(lake):
    table = table_with_a_row(lake)
    stray = put_stray(table)
    time.sleep(UNREFERENCED + NON_CURRENT)
    assert table.maintain()["orphans"]["status"] == "Disabled"
    enabled = time.monotonic()
    switch_removal(lake, "enabled")
    sweep_until_gone(table, stray)
    assert time.monotonic() - enabled >= NON_CURRENT


@pytest.mark.parametrize("setting", ["unreferencedDays", "nonCurrentDays"])
def test_each_phase_follows_its_setting(lake, setting):
    table = table_with_a_row(lake)
    stray = put_stray(table)
    switch_removal(lake, "enabled", **{setting: FOR_EVER})
    give_both_phases_time(table)
    assert table.store.exists(stray)
    switch_removal(lake, "enabled", **{setting: 1})
    sweep_until_gone(table, stray)


def test_an_overwrite_starts_both_phases_again(lake):
    table = table_with_a_row(lake)
    stray = put_stray(table)
    switch_removal(lake, "enabled")
    time.sleep(UNREFERENCED + DAY)
    table.maintain()
    overwritten = time.monotonic()
    put_stray(table)
    sweep_until_gone(table, stray)
    assert time.monotonic() - overwritten >= UNREFERENCED + NON_CURRENT


def test_a_late_commit_saves_its_marked_files(lake):
    table = table_with_a_row(lake)
    change = table.change()
    change.append([{"id": 2}])
    request, stray = change.request(), put_stray(table)
    switch_removal(lake, "enabled", nonCurrentDays=FOR_EVER)
    give_both_phases_time(table)
    assert table.send(request)

    switch_removal(lake, "enabled")
    sweep_until_gone(table, stray)
    assert set(change.uploads) <= table.stored()
    assert Table(lake).ids() == [1, 2]


def test_a_commit_clears_the_mark_even_if_no_scan_sees_the_file_in_use(lake):
    table = table_with_a_row(lake)
    first = table.load().refs["main"]
    change = table.change()
    change.append([{"id": 2}])
    request = change.request()
    switch_removal(lake, "enabled", nonCurrentDays=FOR_EVER)
    give_both_phases_time(table)
    switch_removal(lake, "disabled")

    committed = time.monotonic()
    assert table.send(request)
    table.set_ref("main", first)
    table.update({"action": "remove-snapshots", "snapshot-ids": [change.snapshot_id]})
    switch_removal(lake, "enabled")
    sweep_until_gone(table, change.added[0].path)
    assert time.monotonic() - committed >= NON_CURRENT


def test_a_file_that_only_another_table_names_stays(lake):
    table, borrower = table_with_a_row(lake), table_with_a_row(lake, "borrower")
    borrower.append([{"id": 2}], path=f"{table.location}/data/lent.parquet")
    stray = put_stray(table)
    switch_removal(lake, "enabled")
    sweep_until_gone(table, stray)
    assert Table(lake, "borrower").ids() == [1, 2]


def test_at_a_buckets_root_only_data_and_metadata_are_swept(lake, bucket):
    table = table_with_a_row(lake, location=f"s3://{bucket}")
    others = {put_stray(table, name) for name in ("readme", "photos/a.jpg", "database/x", "metadata.txt")}
    strays = [put_stray(table, name) for name in ("data/x", "metadata/x")]
    switch_removal(lake, "enabled")
    for stray in strays:
        sweep_until_gone(table, stray)
    assert table.stored() == table.reachable() | others


def test_nothing_goes_while_gc_is_disabled(lake):
    table = table_with_a_row(lake, properties={"gc.enabled": "false"})
    stray = put_stray(table)
    switch_removal(lake, "enabled")
    assert "gc.enabled" in give_both_phases_time(table).stdout
    assert table.store.exists(stray)
    table.set_properties({"gc.enabled": "true"})
    sweep_until_gone(table, stray)


def test_nothing_goes_if_a_manifest_cannot_be_read(lake):
    table = table_with_a_row(lake)
    put_stray(table)
    [manifest] = table.reader.manifests(table.load().head())
    lake.server.cli("table", "force-delete", manifest["manifest_path"])
    lake.server.restart()
    before = table.stored()
    switch_removal(lake, "enabled")
    assert give_both_phases_time(table).returncode == 1
    assert lake.job_status(JOB)["status"] == "Failed"
    assert table.stored() == before


def test_a_dry_run_reports_a_stray_file(lake_with):
    lake = lake_with(day=DAY)
    table = Table.create(lake)
    switch_removal(lake, "enabled", nonCurrentDays=FOR_EVER)
    stray = put_stray(table)
    time.sleep(UNREFERENCED + DAY)
    assert table.command("maintain", "--dry-run")["orphans"]["message"].startswith("would")
    assert table.store.exists(stray)
