"""Which files are merged, when, and what the snapshot says."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from pyiceberg.partitioning import PartitionField, PartitionSpec
from pyiceberg.transforms import IdentityTransform

from harness.catalog import pyiceberg_catalog
from harness.table_contents import (
    append_by_reference,
    append_each,
    data_files,
    ids_of,
    operations,
    reachable_files,
)
from harness.waiting import wait_until
from harness.warehouse import Warehouse

BY_KIND = PartitionSpec(PartitionField(2, 1000, IdentityTransform(), "kind"))


@pytest.fixture
def eager_lake(new_server):
    return Warehouse(new_server(config='[maintenance]\nquiet = "1s"'))


def wait_for_one_file(table):
    wait_until(lambda: len(data_files(table)) == 1, "compaction")


def test_small_files_become_one_in_a_replace_snapshot(lake):
    table = lake.create_table()
    *_, last_append = append_each(table, range(4))
    lake.maintain()

    assert ids_of(table) == [0, 1, 2, 3]
    assert operations(table) == ["append"] * 4 + ["replace"]
    snapshot = table.current_snapshot()
    assert snapshot.parent_snapshot_id == last_append
    counts = {
        "added-data-files": "1",
        "deleted-data-files": "4",
        "total-data-files": "1",
        "total-records": "4",
    }
    assert {key: snapshot.summary[key] for key in counts} == counts

    [task] = table.scan().plan_files()
    stored = lake.s3.head_object(Bucket=lake.name, Key=lake.key_of(task.file.file_path))
    assert (task.file.record_count, task.file.file_size_in_bytes) == (4, stored["ContentLength"])
    assert reachable_files(table) <= lake.stored_files(table)


def test_the_new_file_keeps_the_sequence_number_that_was_read(lake):
    """With a newer one, it would escape an equality delete committed during the rewrite."""
    table = lake.create_table()
    append_each(table, [1, 2, 3])
    lake.maintain()
    manifests = table.refresh().current_snapshot().manifests(table.io)
    [entry] = [entry for manifest in manifests for entry in manifest.fetch_manifest_entry(table.io)]
    assert (entry.sequence_number, entry.file_sequence_number) == (3, 4)


def test_earlier_snapshots_and_other_branches_are_untouched(lake):
    table = lake.create_table()
    _, second, _ = append_each(table, [1, 2, 3])
    table.manage_snapshots().create_branch(second, "audit").commit()
    lake.maintain()
    assert len(data_files(table)) == 1
    assert ids_of(table, snapshot_id=second) == [1, 2]
    assert table.refs()["audit"].snapshot_id == second


def test_a_compact_table_is_not_rewritten_again(lake):
    table = lake.create_table()
    append_each(table, [1, 2])
    lake.maintain()
    lake.maintain()
    assert operations(table) == ["append", "append", "replace"]


def test_each_partition_is_merged_on_its_own(lake):
    table = lake.create_table(partition_spec=BY_KIND)
    partitions = {
        "kind = 'a/b c'": ("a/b c", [1, 2]),
        "kind is null": (None, [3, 4]),
        "kind = 'z'": ("z", [5]),
    }
    for kind, ids in partitions.values():
        append_each(table, ids, kind=kind)
    lone_file = data_files(table, row_filter="kind = 'z'")
    lake.maintain()

    assert len(data_files(table)) == 3
    assert data_files(table, row_filter="kind = 'z'") == lone_file
    for row_filter, (_, ids) in partitions.items():
        assert ids_of(table, row_filter=row_filter) == ids


def test_files_of_an_older_partition_spec_are_still_found(lake):
    table = lake.create_table()
    append_each(table, [1], kind="a")
    append_each(table, [2], kind="b")
    with table.update_spec() as spec:
        spec.add_identity("kind")
    append_each(table, [3, 4], kind="a")
    lake.maintain()
    assert len(data_files(table)) < 4
    assert ids_of(table, row_filter="kind = 'a'") == [1, 3, 4]
    assert ids_of(table, row_filter="kind = 'b'") == [2]


def test_removed_rows_do_not_come_back(lake):
    table = lake.create_table()
    append_each(table, [1, 2, 3])
    table.delete("id = 2")
    lake.maintain()
    assert len(data_files(table)) == 1
    assert ids_of(table) == [1, 3]


def test_a_v1_table_is_compacted_as_v1(lake):
    table = lake.create_table(properties={"format-version": "1"})
    append_each(table, [1, 2])
    lake.maintain()
    assert len(data_files(table)) == 1
    assert (table.format_version, ids_of(table)) == (1, [1, 2])


def test_an_unreadable_file_fails_the_job_and_leaves_the_table(lake):
    table = lake.create_table()
    append_each(table, [1])
    [task] = table.scan().plan_files()
    broken = f"{table.location()}/data/broken.parquet"
    lake.s3.put_object(Bucket=lake.name, Key=lake.key_of(broken), Body=bytes(task.file.file_size_in_bytes))
    append_by_reference(table, broken)
    before = data_files(table)

    lake.server.cli("table", "maintain", lake.full_name(), check=False)
    assert lake.job_status("icebergCompaction")["status"] == "Failed"
    assert data_files(table) == before


def test_five_files_are_merged_unasked_and_four_are_not(eager_lake):
    four, five = eager_lake.create_table("four"), eager_lake.create_table("five")
    append_each(four, range(4))
    append_each(five, range(5))
    wait_for_one_file(five)
    assert ids_of(five) == [0, 1, 2, 3, 4]
    assert len(data_files(four)) == 4


def test_a_disabled_table_waits_until_it_is_enabled(eager_lake):
    table, control = eager_lake.create_table(), eager_lake.create_table("control")
    eager_lake.configure("icebergCompaction", status="disabled")
    append_each(table, range(5))
    append_each(control, range(5))
    wait_for_one_file(control)
    assert eager_lake.maintain()["compaction"]["status"] == "Disabled"
    assert len(data_files(table)) == 5

    eager_lake.configure("icebergCompaction", status="enabled")
    wait_for_one_file(table)


def test_a_table_waits_while_a_staging_branch_is_fresh(eager_lake):
    table, control = eager_lake.create_table(), eager_lake.create_table("control")
    [first] = append_each(table, [0])
    table.manage_snapshots().create_branch(first, "staging").commit()
    append_each(table, range(1, 5))
    append_each(control, range(5))
    wait_for_one_file(control)
    assert len(data_files(table)) == 5

    table.manage_snapshots().remove_branch("staging").commit()
    wait_for_one_file(table)


def test_work_that_was_due_at_a_crash_is_done_after_the_restart(new_server):
    lake = Warehouse(new_server(config='[maintenance]\nquiet = "3s"'))
    table = lake.create_table()
    append_each(table, range(5))
    lake.server.kill()
    lake.server.start()
    wait_for_one_file(table)
    assert ids_of(table) == [0, 1, 2, 3, 4]


def test_appends_that_race_with_compaction_lose_no_row(lake):
    retries = {
        "commit.retry.num-retries": "50",
        "commit.retry.min-wait-ms": "5",
        "commit.retry.max-wait-ms": "100",
    }
    table = lake.create_table(properties=retries)
    append_each(table, [0, 1])
    writers_done = threading.Event()

    def write(ids):
        append_each(pyiceberg_catalog(lake.server, lake.name).load_table("sales.events"), ids)

    def compact():
        while not writers_done.is_set():
            lake.maintain()

    with ThreadPoolExecutor(3) as pool:
        compactor = pool.submit(compact)
        try:
            list(pool.map(write, [range(2, 17), range(17, 32)]))
        finally:
            writers_done.set()
        compactor.result()

    assert ids_of(table) == list(range(32))
    history = operations(table)
    assert "append" in history[history.index("replace") :], "no append followed a rewrite, so nothing raced"
    assert reachable_files(table) <= lake.stored_files(table)
