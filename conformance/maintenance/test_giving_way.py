"""Scheduled compaction waits for writers that it would make fail, but not for ever."""

import time

import pytest

from harness.waiting import wait_until
from maintenance.table import ID, Table


def table_that_is_due(lake):
    """Five small files. Compaction stays off until `release`."""
    table = Table.create(lake)
    lake.configure("icebergCompaction", status="disabled")
    table.append_each(range(5))
    return table


def release(table):
    table.lake.configure("icebergCompaction")


def is_waiting(table):
    return "waiting for" in (table.command("show")["jobs"]["compaction"].get("message") or "")


def is_compacted(table):
    return len(table.files()) == 1


def wait(probe, table):
    wait_until(lambda: probe(table), probe.__name__, timeout=30, interval=0.05)


def start_copy_on_write(table):
    """Reads the table and uploads a file in place of row 0's."""
    change = table.change()
    change.remove(change.find(lambda row: row[ID] == 0)[0].entry)
    change.append([{"id": 10}])
    return change


def test_a_copy_on_write_in_progress_is_allowed_to_commit(lake_with):
    table = table_that_is_due(lake_with(quiet="50ms"))
    change = start_copy_on_write(table)
    release(table)
    wait(is_waiting, table)
    assert table.send(change.request())
    wait(is_compacted, table)
    assert table.ids() == [1, 2, 3, 4, 10]


def test_a_writer_that_gives_up_and_deletes_its_files_frees_compaction(lake_with):
    table = table_that_is_due(lake_with(quiet="50ms"))
    change = start_copy_on_write(table)
    release(table)
    wait(is_waiting, table)
    table.store.delete(change.uploads[0])
    table.append_ids(5)
    wait(is_compacted, table)


def test_a_writer_that_never_commits_holds_compaction_for_half_an_hour(lake_with):
    table = table_that_is_due(lake_with(quiet="50ms", day=24))
    started = time.monotonic()
    start_copy_on_write(table)
    release(table)
    wait(is_compacted, table)
    assert time.monotonic() - started >= 0.5
    assert table.ids() == [0, 1, 2, 3, 4]


def test_an_upload_without_a_read_or_a_read_without_an_upload_holds_nothing(lake_with):
    appended, read = (table_that_is_due(lake_with(quiet="50ms")) for _ in range(2))
    change = appended.change()
    change.append([{"id": 5}])
    assert read.ids() == [0, 1, 2, 3, 4]
    for table in (appended, read):
        release(table)
        wait(is_compacted, table)
    assert appended.send(change.request())
    assert appended.ids() == [0, 1, 2, 3, 4, 5]


@pytest.mark.parametrize(("day", "dropped"), [(86_400, True), (864, False)], ids=["dropped", "kept"])
def test_a_staging_branch_is_fast_forwarded_and_holds_on_for_five_minutes_if_kept(lake_with, day, dropped):
    table = table_that_is_due(lake_with(quiet="50ms", day=day))
    base = table.load().refs["main"]
    table.set_ref("staging", base)
    release(table)
    wait(is_waiting, table)
    staged = table.append([{"id": 5}], "staging")
    requirement = {"type": "assert-ref-snapshot-id", "ref": "main", "snapshot-id": base}
    forward = {"action": "set-snapshot-ref", "ref-name": "main", "type": "branch", "snapshot-id": staged}
    assert table.send({"requirements": [requirement], "updates": [forward]})
    if dropped:
        table.remove_ref("staging")
    wait(is_compacted, table)
    assert table.ids() == [0, 1, 2, 3, 4, 5]


def test_a_branch_goes_stale_after_an_hour(lake_with):
    table = table_that_is_due(lake_with(quiet="50ms", day=24))
    table.set_ref("staging", table.load().refs["main"])
    written = time.monotonic()
    table.append([{"id": 5}], "staging")
    release(table)
    wait(is_compacted, table)
    assert time.monotonic() - written >= 1
    assert (table.ids(), table.ids("staging")) == ([0, 1, 2, 3, 4], [0, 1, 2, 3, 4, 5])


def test_a_branch_that_is_always_fresh_does_not_starve_compaction(lake_with):
    table = table_that_is_due(lake_with(quiet="50ms", day=12))
    table.set_ref("busy", table.load().refs["main"])
    release(table)
    wait(lambda table: table.append([{"id": 5}], "busy") and is_compacted(table), table)
    assert table.ids() == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(
    "start_writing",
    [start_copy_on_write, lambda table: table.append([{"id": 5}], "staging")],
    ids=["upload", "branch"],
)
def test_a_request_never_waits(lake, start_writing):
    table = table_that_is_due(lake)
    start_writing(table)
    release(table)
    table.maintain()
    assert is_compacted(table)
