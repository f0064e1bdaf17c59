"""Loads lineitem in many small commits, and watches the server merge their files."""

from pathlib import Path

import pyarrow.parquet as pq
from pyiceberg.table import Table
from pyiceberg.table.snapshots import Snapshot

from examples.tpch.report import WrongResultError, expect_equal, note, timed
from harness.table_contents import data_files, history_of, operations
from harness.waiting import wait_until

COMMITS = 200
FEW_FILES = 4
PROMISED_SECONDS = 60


def append_in_small_commits(lineitem: Table, source: Path) -> Snapshot:
    """Returns the last append's snapshot."""
    file = pq.ParquetFile(source / "lineitem.parquet")
    total = file.metadata.num_rows
    schema = lineitem.schema().as_arrow()
    rows = file.read()
    with timed(f"PyIceberg: {total:,} line items in {COMMITS} commits"):
        for commit in range(COMMITS):
            start, end = total * commit // COMMITS, total * (commit + 1) // COMMITS
            lineitem.append(rows[start:end].cast(schema))
    last_append = lineitem.current_snapshot()
    if last_append is None:
        raise WrongResultError("the table has no snapshot")
    expect_equal("the number of appends", operations(lineitem).count("append"), COMMITS)
    note(f"{len(data_files(lineitem, snapshot_id=last_append.snapshot_id))} data files")
    return last_append


def wait_for_compaction(lineitem: Table, last_append: Snapshot) -> None:
    """Only reads the table: nothing here asks the server for work."""
    with timed("waiting"):
        wait_until(
            lambda: len(data_files(lineitem)) <= FEW_FILES, "compaction", timeout=PROMISED_SECONDS, interval=1
        )
    seconds = (history_of(lineitem)[-1].timestamp_ms - last_append.timestamp_ms) / 1000
    if seconds > PROMISED_SECONDS:
        raise WrongResultError(f"compaction ended {seconds:.0f} s after the last commit")
    note(f"{len(data_files(lineitem))} data file(s), {seconds:.1f} s after the last commit")
