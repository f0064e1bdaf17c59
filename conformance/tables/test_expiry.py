"""Snapshot expiry, on a server whose day lasts a second."""

import time

import pytest
from pyiceberg.partitioning import PartitionField, PartitionSpec
from pyiceberg.transforms import IdentityTransform

from harness.server import Server
from harness.table_contents import (
    append,
    append_by_reference,
    append_each,
    data_files,
    ids_of,
    reachable_files,
    snapshot_ids,
)
from harness.waiting import wait_until
from harness.warehouse import Warehouse

EXPIRY = "icebergSnapshotManagement"
SECONDS_PER_HOUR = 1 / 24


@pytest.fixture(scope="module")
def hasty_server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("server"), env={"NUNATAK_DAY": "1s"}) as server:
        yield server


@pytest.fixture
def lake(hasty_server):
    return Warehouse(hasty_server)


def create_paused_table(lake, **options):
    """A table that keeps its history until the test calls `expire`."""
    table = lake.create_table(**options)
    lake.configure("icebergCompaction", status="disabled")
    lake.configure(EXPIRY, status="disabled")
    return table


def expire(lake, keep=1):
    """Runs expiry once every snapshot is past the age limit."""
    time.sleep(3 * SECONDS_PER_HOUR)
    lake.configure(EXPIRY, minSnapshotsToKeep=keep, maxSnapshotAgeHours=1)
    return lake.maintain()["expiry"]


def wait_until_only_reachable_files_remain(lake, table, files_before):
    reachable = reachable_files(table)
    garbage = files_before - reachable
    assert garbage
    wait_until(lambda: not garbage & lake.stored_files(table), "the clean-up")
    assert reachable <= lake.stored_files(table)


def test_with_default_settings_the_small_files_go_unasked(lake):
    table = lake.create_table()
    append_each(table, range(5))
    small_files = data_files(table)
    wait_until(lambda: not small_files & lake.stored_files(table), "compaction, expiry and clean-up")
    assert len(snapshot_ids(table)) == 1
    assert ids_of(table) == [0, 1, 2, 3, 4]


def test_old_snapshots_go_with_the_files_that_only_they_reach(lake):
    table = create_paused_table(lake)
    append_each(table, [1, 2])
    table.delete("id = 1")
    [current] = append_each(table, [3])
    before = reachable_files(table)

    assert expire(lake)["status"] == "Successful"
    assert snapshot_ids(table) == [current]
    assert [entry.snapshot_id for entry in table.history()] == [current]
    wait_until_only_reachable_files_remain(lake, table, before)
    assert ids_of(table) == [2, 3]


def test_the_newest_snapshots_are_kept_whatever_their_age(lake):
    table = create_paused_table(lake)
    appended = append_each(table, range(4))
    expire(lake, keep=3)
    assert snapshot_ids(table) == appended[1:]
    assert ids_of(table, snapshot_id=appended[1]) == [0, 1]


def test_young_snapshots_are_kept(lake):
    table = create_paused_table(lake)
    appended = append_each(table, range(3))
    lake.configure(EXPIRY, minSnapshotsToKeep=1, maxSnapshotAgeHours=1_000_000)
    assert lake.maintain()["expiry"]["status"] == "Successful"
    assert snapshot_ids(table) == appended


@pytest.mark.parametrize("create_ref", ["create_tag", "create_branch"])
def test_a_ref_keeps_its_snapshot_and_files(lake, create_ref):
    table = create_paused_table(lake)
    kept, _ = append_each(table, [1, 2])
    getattr(table.manage_snapshots(), create_ref)(kept, "audit").commit()
    table.delete("id < 3")
    [current] = append_each(table, [3])
    before = reachable_files(table)

    expire(lake)
    assert snapshot_ids(table) == [kept, current]
    wait_until_only_reachable_files_remain(lake, table, before)
    assert ids_of(table, snapshot_id=kept) == [1]


def test_a_file_survives_the_snapshot_and_manifest_that_added_it(lake):
    by_kind = PartitionSpec(PartitionField(2, 1000, IdentityTransform(), "kind"))
    table = create_paused_table(lake, partition_spec=by_kind)
    [tagged] = append_each(table, [0], kind="start")
    table.manage_snapshots().create_tag(tagged, "short-lived", max_ref_age_ms=1).commit()
    append(table, [{"id": 1, "kind": "a"}, {"id": 2, "kind": "b"}])
    table.delete("kind = 'a'")
    before = reachable_files(table)

    expire(lake)
    assert len(snapshot_ids(table)) == 1
    assert list(table.refs()) == ["main"]
    wait_until_only_reachable_files_remain(lake, table, before)
    assert ids_of(table) == [0, 2]


def test_after_a_rollback_the_abandoned_snapshot_goes_and_the_current_one_stays(lake):
    table = create_paused_table(lake)
    first, _ = append_each(table, [1, 2])
    lake.server.cli("table", "rollback", lake.full_name(), str(first))
    before = reachable_files(table)

    expire(lake)
    assert snapshot_ids(table) == [first]
    wait_until_only_reachable_files_remain(lake, table, before)
    assert ids_of(table) == [1]


def test_a_file_outside_the_tables_location_is_never_deleted(lake):
    table = create_paused_table(lake)
    append_each(table, [1])
    [own] = data_files(table)
    lake.s3.copy_object(Bucket=lake.name, Key="landing/a.parquet", CopySource=own.removeprefix("s3://"))
    outside = f"s3://{lake.name}/landing/a.parquet"
    append_by_reference(table, outside)
    table.delete("id = 1")
    append_each(table, [2])
    before = reachable_files(table)

    expire(lake)
    assert outside in before - reachable_files(table)
    wait_until_only_reachable_files_remain(lake, table, before)
    assert lake.s3.head_object(Bucket=lake.name, Key="landing/a.parquet")["ContentLength"] > 0


def test_nothing_goes_when_gc_is_disabled(lake):
    table = create_paused_table(lake, properties={"gc.enabled": "false"})
    append_each(table, [1, 2])
    table.delete("id = 1")
    snapshots, files = snapshot_ids(table), reachable_files(table)

    expire(lake)
    assert snapshot_ids(table) == snapshots
    assert files <= lake.stored_files(table)


def test_nothing_goes_when_the_job_is_disabled(lake):
    table = create_paused_table(lake)
    lake.configure(EXPIRY, status="disabled", minSnapshotsToKeep=1, maxSnapshotAgeHours=1)
    appended = append_each(table, [1, 2])
    time.sleep(3 * SECONDS_PER_HOUR)
    assert lake.maintain()["expiry"]["status"] == "Disabled"
    assert snapshot_ids(table) == appended
