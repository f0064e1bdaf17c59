"""Writes and reads the files of a table with one column, at far less cost than a client library."""

import functools
import time
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

import pyarrow as pa
import pyarrow.parquet as pq

from catalog_bench import avro as encoding
from catalog_bench import table_files
from crashes.client import Client, succeeded
from maintenance import avro

DELETED = 2
# The fields of `table_files.MANIFEST_LIST_HEADER` that follow the path, in its order.
MANIFEST_FIELDS = [
    "manifest_length",
    "partition_spec_id",
    "content",
    "sequence_number",
    "min_sequence_number",
    "added_snapshot_id",
    *(f"{state}_{unit}_count" for unit in ("files", "rows") for state in ("added", "existing", "deleted")),
]
NO_PARTITIONS_OR_KEY = encoding.NULL * 2


class MissingFile(AssertionError):
    pass


def head_of(metadata: Any) -> Any:
    """The current snapshot, or None."""
    current = metadata.get("current-snapshot-id")
    return next((each for each in metadata.get("snapshots", []) if each["snapshot-id"] == current), None)


def append(client: Client, metadata: Any, snapshot_id: int, row: int | None) -> Any:
    """Stores the files of a snapshot that adds the row, if any. Returns the commit, unsent."""
    parent, sequence = head_of(metadata), metadata["last-sequence-number"] + 1
    manifests = list(_records(_fetch(client, parent["manifest-list"]))) if parent else []
    if row is not None:
        manifests.append(_store_row(client, metadata["location"], snapshot_id, sequence, row))
    manifest_list = f"{metadata['location']}/metadata/snap-{snapshot_id}.avro"
    succeeded(client.s3("PUT", manifest_list, _manifest_list(manifests)))
    parent_id = parent and parent["snapshot-id"]
    snapshot = {
        "snapshot-id": snapshot_id,
        "sequence-number": sequence,
        "timestamp-ms": time.time_ns() // 1_000_000,
        "manifest-list": manifest_list,
        "schema-id": 0,
        "summary": {"operation": "append"},
    } | ({"parent-snapshot-id": parent_id} if parent else {})
    return {
        "requirements": [{"type": "assert-ref-snapshot-id", "ref": "main", "snapshot-id": parent_id}],
        "updates": [
            {"action": "add-snapshot", "snapshot": snapshot},
            {"action": "set-snapshot-ref", "ref-name": "main", "type": "branch", "snapshot-id": snapshot_id},
        ],
    }


def rows_of(client: Client, snapshot: Any) -> list[int]:
    manifests = _records(_fetch(client, snapshot["manifest-list"]))
    files = [file for each in manifests for file in _live_files(_fetch(client, each["manifest_path"]))]
    return sorted(row for file in files for row in _rows(_fetch(client, file)))


def require_every_file(client: Client, metadata: Any) -> None:
    """Every snapshot's manifest list, manifests and data files must be there."""
    lists = [_records(_fetch(client, each["manifest-list"])) for each in metadata.get("snapshots", [])]
    manifests = {manifest["manifest_path"] for records in lists for manifest in records}
    files = {file for manifest in manifests for file in _live_files(_fetch(client, manifest))}
    if missing := files - _stored_under(client, f"{metadata['location']}/data/"):
        raise MissingFile(f"a snapshot names {min(missing)}, which is not listed")


def _store_row(client: Client, location: str, snapshot_id: int, sequence: int, row: int) -> dict[str, Any]:
    data, data_path = table_files.data_file(row), f"{location}/data/{snapshot_id}.parquet"
    manifest = table_files.manifest(snapshot_id, data_path, len(data))
    manifest_path = f"{location}/metadata/{snapshot_id}-m0.avro"
    succeeded(client.s3("PUT", data_path, data))
    succeeded(client.s3("PUT", manifest_path, manifest))
    return dict.fromkeys(MANIFEST_FIELDS, 0) | {
        "manifest_path": manifest_path,
        "manifest_length": len(manifest),
        "sequence_number": sequence,
        "min_sequence_number": sequence,
        "added_snapshot_id": snapshot_id,
        "added_files_count": 1,
        "added_rows_count": 1,
    }


def _manifest_list(manifests: Sequence[Any]) -> bytes:
    return table_files.MANIFEST_LIST_HEADER + b"".join(
        encoding.block(
            encoding.string(each["manifest_path"]),
            *(encoding.long(each[name]) for name in MANIFEST_FIELDS),
            NO_PARTITIONS_OR_KEY,
        )
        for each in manifests
    )


def _fetch(client: Client, location: str) -> bytes:
    reply = client.s3("GET", location)
    if reply.status == 404:
        raise MissingFile(f"a snapshot names {location}, which is gone")
    return succeeded(reply).body


def _stored_under(client: Client, folder: str) -> set[str]:
    bucket, _, prefix = folder.removeprefix("s3://").partition("/")
    keys: list[str] = []
    while True:
        query = f"prefix={quote(prefix, safe='')}&marker={quote(keys[-1] if keys else '', safe='')}"
        page = succeeded(client.s3("GET", f"/{bucket}?{query}"))
        keys += page.texts("Contents/Key")
        if page.texts("IsTruncated") != ["true"]:
            return {f"s3://{bucket}/{key}" for key in keys}


def _live_files(manifest: bytes) -> list[str]:
    return [entry["data_file"]["file_path"] for entry in _records(manifest) if entry["status"] != DELETED]


# These two are cached by content, so a file is still fetched each time.
@functools.lru_cache(4096)
def _records(file: bytes) -> list[Any]:
    return avro.read(file)


@functools.lru_cache(4096)
def _rows(file: bytes) -> list[int]:
    return list(pq.ParquetFile(pa.BufferReader(file)).read(use_threads=False)["id"].to_pylist())
