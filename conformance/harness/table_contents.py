"""Writes to and looks inside a PyIceberg table. Whatever reads sees the latest commit."""

import copy
from typing import Any

import pyarrow as pa
from pyiceberg.table import Table
from pyiceberg.table.snapshots import Snapshot

FILE_PATH_POSITION = 1


def append(table: Table, rows: list[dict[str, Any]]) -> int:
    """Commits the rows and returns the new snapshot's id."""
    table.append(pa.Table.from_pylist(rows, schema=table.schema().as_arrow()))
    return table.metadata.refs["main"].snapshot_id


def append_each(table: Table, ids: range | list[int], **columns: Any) -> list[int]:
    """One commit, and so one small file, for each id."""
    return [append(table, [{"id": value, **columns}]) for value in ids]


def append_by_reference(table: Table, location: str) -> None:
    """Commits an existing object as a data file, described as a twin of one that the table has."""
    twin = copy.deepcopy(next(iter(table.scan().plan_files())).file)
    twin[FILE_PATH_POSITION] = location
    with table.transaction() as transaction, transaction.update_snapshot().fast_append() as update:
        update.append_data_file(twin)


def rows_of(table: Table, **scan: Any) -> list[dict[str, Any]]:
    return sorted(table.refresh().scan(**scan).to_arrow().to_pylist(), key=lambda row: row["id"])


def ids_of(table: Table, **scan: Any) -> list[int]:
    return [row["id"] for row in rows_of(table, **scan)]


def data_files(table: Table, **scan: Any) -> set[str]:
    return {task.file.file_path for task in table.refresh().scan(**scan).plan_files()}


def history_of(table: Table) -> list[Snapshot]:
    """Oldest first. The spec gives the metadata's own list no order."""
    return sorted(table.refresh().snapshots(), key=lambda item: (item.sequence_number, item.timestamp_ms))


def snapshot_ids(table: Table) -> list[int]:
    return [snapshot.snapshot_id for snapshot in history_of(table)]


def operations(table: Table) -> list[str]:
    return [snapshot.summary.operation.value for snapshot in history_of(table) if snapshot.summary]


def reachable_files(table: Table) -> set[str]:
    """The manifest lists, manifests and live content files of every snapshot."""
    found = set()
    for snapshot in history_of(table):
        found.add(snapshot.manifest_list)
        for manifest in snapshot.manifests(table.io):
            found.add(manifest.manifest_path)
            found |= {entry.data_file.file_path for entry in manifest.fetch_manifest_entry(table.io)}
    return found
