"""With default settings, scheduled compaction waits for the writers that it would make fail."""

import time

import pytest

from harness.table_contents import append_each, operations
from harness.waiting import wait_until
from harness.warehouse import Warehouse

SMALL_FILES = 8
LONGER_THAN_QUIET = 13
# A branch that is kept holds compaction back for this long after main has been moved to it.
WAIT_AFTER_PUBLISHING = 300
LONG = [pytest.mark.long, pytest.mark.timeout(600)]


@pytest.fixture
def lake(server):
    return Warehouse(server)


def make_compaction_due(lake):
    events = lake.catalog.load_table("sales.events")
    append_each(events, range(SMALL_FILES), kind="small")
    return events


def wait_for_compaction(table, events, *, delay=0):
    wait_until(lambda: "replace" in operations(events), "compaction", timeout=delay + 60)
    assert len(table.files()) == 1


@pytest.mark.parametrize("seconds", [25, pytest.param(300, marks=LONG)])
def test_a_slow_copy_on_write_merge_succeeds(table, lake, seconds):
    """The MERGE stalls between planning its scan and uploading its first file."""

    def stall(text, until):
        time.sleep(max(0, until - time.time()))
        return text

    def merge(until):
        return f"""
            MERGE INTO {{t}} old USING (SELECT id, stall(string(id), {until}D) AS kind FROM range(1, 2)) new
            ON old.id = new.id WHEN MATCHED THEN UPDATE SET kind = concat('merged ', new.kind)"""

    table.spark.udf.register("stall", stall)
    table.create("id bigint, kind string", {"write.merge.mode": "copy-on-write"})
    # A cold Spark could take longer than the quiet period to plan its first MERGE.
    table.sql(f"EXPLAIN {merge(0)}")
    events = make_compaction_due(lake)

    until = time.time() + seconds
    table.sql(merge(until))
    assert time.time() >= until
    wait_for_compaction(table, events)
    assert operations(events) == ["append"] * SMALL_FILES + ["overwrite", "replace"]
    assert table.ids() == list(range(SMALL_FILES))
    assert table.ids("kind = 'merged 1'") == [1]


@pytest.mark.parametrize("branch", ["dropped", pytest.param("kept", marks=LONG)])
def test_a_staging_branch_can_be_fast_forwarded(table, lake, branch):
    table.create("id bigint, kind string")
    events = make_compaction_due(lake)
    table.alter("CREATE BRANCH staging")
    time.sleep(LONGER_THAN_QUIET)
    table.sql(f"INSERT INTO {{t}}.branch_staging VALUES ({SMALL_FILES}, 'staged')")
    time.sleep(LONGER_THAN_QUIET)

    table.sql("CALL system.fast_forward('{t}', 'main', 'staging')")
    if branch == "dropped":
        table.alter("DROP BRANCH staging")
    wait_for_compaction(table, events, delay=WAIT_AFTER_PUBLISHING if branch == "kept" else 0)
    assert operations(events) == ["append"] * (SMALL_FILES + 1) + ["replace"]
    assert table.ids() == list(range(SMALL_FILES + 1))
