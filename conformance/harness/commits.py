"""Builds commits by hand: quicker than PyIceberg, and able to say what it never would."""

import io
import random
import time
import uuid
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.io import InputFile, OutputFile
from pyiceberg.manifest import (
    DataFile,
    DataFileContent,
    FileFormat,
    ManifestContent,
    ManifestEntry,
    ManifestEntryStatus,
    ManifestFile,
    ManifestWriterV2,
    write_manifest_list,
)
from pyiceberg.table import Table
from pyiceberg.typedef import Record

from harness.server import Server
from harness.warehouse import EVENTS
from wire.client import RawClient

EVENT_COLUMNS = EVENTS.as_arrow()
DELETED_PATH_FIELD = 2147483546
DELETED_POSITION_FIELD = 2147483545


class _Buffer(io.BytesIO):
    def close(self) -> None:
        """Stays readable after the Avro writer is done with it."""


class _MemoryFile(OutputFile):
    def __init__(self, location: str) -> None:
        super().__init__(location)
        self.buffer = _Buffer()

    def __len__(self) -> int:
        return len(self.buffer.getvalue())

    def exists(self) -> bool:
        return False

    def to_input_file(self) -> InputFile:
        raise NotImplementedError

    def create(self, overwrite: bool = False) -> _Buffer:
        return self.buffer


class _DeleteManifestWriter(ManifestWriterV2):
    def content(self) -> ManifestContent:
        return ManifestContent.DELETES

    @property
    def _meta(self) -> dict[str, str]:
        return super()._meta | {"content": "deletes"}


def describe(location: str, size: int, **fields: Any) -> DataFile:
    """The manifest entry of a one-row Parquet file in an unpartitioned table."""
    defaults: dict[str, Any] = {
        "content": DataFileContent.DATA,
        "file_format": FileFormat.PARQUET,
        "record_count": 1,
    }
    return DataFile.from_args(
        file_path=location, file_size_in_bytes=size, partition=Record(), **defaults | fields
    )


class LightWriter:
    """Writes files for an unpartitioned table of `EVENTS`, as the table was when the writer was made."""

    def __init__(self, server: Server, table: Table) -> None:
        self._s3 = RawClient(server.port, server.access_key, server.secret_key)
        self._base = table.metadata
        self._parent = table.current_snapshot()
        self._inherited = self._parent.manifests(table.io) if self._parent else []

    def put(self, location: str, body: bytes) -> None:
        reply = self._s3.call("PUT", location.removeprefix("s3:/"), body=body)
        if reply.status != 200:
            raise RuntimeError(f"writing {location} gave {reply.error}")

    def row_file(self, value: int, location: str | None = None) -> DataFile:
        """Stores a file with one row, which has this id."""
        return self._parquet(pa.table({"id": [value], "kind": [None]}, EVENT_COLUMNS), location)

    def position_delete(self, target: str) -> DataFile:
        """Stores a file that deletes the first row of `target`."""
        columns = [
            pa.field("file_path", pa.string(), False, {"PARQUET:field_id": str(DELETED_PATH_FIELD)}),
            pa.field("pos", pa.int64(), False, {"PARQUET:field_id": str(DELETED_POSITION_FIELD)}),
        ]
        bounds = {DELETED_PATH_FIELD: target.encode()}
        return self._parquet(
            pa.table({"file_path": [target], "pos": [0]}, pa.schema(columns)),
            None,
            content=DataFileContent.POSITION_DELETES,
            lower_bounds=bounds,
            upper_bounds=bounds,
        )

    def request(self, file: DataFile, *, keep_old_files: bool = True) -> dict[str, Any]:
        """Stores a manifest and a manifest list that add the file. Returns the commit, unsent."""
        snapshot_id = random.getrandbits(63)
        parent_id = self._parent.snapshot_id if self._parent else None
        manifests = [self._manifest(snapshot_id, file), *(self._inherited if keep_old_files else [])]
        snapshot = {
            "snapshot-id": snapshot_id,
            "sequence-number": self._base.next_sequence_number(),
            "timestamp-ms": time.time_ns() // 1_000_000,
            "manifest-list": self._manifest_list(snapshot_id, parent_id, manifests),
            "summary": {"operation": "append" if file.content == DataFileContent.DATA else "delete"},
            "schema-id": self._base.current_schema_id,
        }
        if parent_id is not None:
            snapshot["parent-snapshot-id"] = parent_id
        if self._base.format_version == 3:
            snapshot |= {"first-row-id": self._base.next_row_id, "added-rows": file.record_count}
        return {
            "requirements": [{"type": "assert-ref-snapshot-id", "ref": "main", "snapshot-id": parent_id}],
            "updates": [
                {"action": "add-snapshot", "snapshot": snapshot},
                {
                    "action": "set-snapshot-ref",
                    "ref-name": "main",
                    "type": "branch",
                    "snapshot-id": snapshot_id,
                },
            ],
        }

    def append_request(self, value: int) -> dict[str, Any]:
        return self.request(self.row_file(value))

    def _new_location(self, folder: str, extension: str) -> str:
        return f"{self._base.location}/{folder}/{uuid.uuid4()}.{extension}"

    def _parquet(self, rows: pa.Table, location: str | None, **fields: Any) -> DataFile:
        location, buffer = location or self._new_location("data", "parquet"), io.BytesIO()
        pq.write_table(rows, buffer)
        self.put(location, buffer.getvalue())
        return describe(location, buffer.tell(), **fields)

    def _manifest(self, snapshot_id: int, file: DataFile) -> ManifestFile:
        output = _MemoryFile(self._new_location("metadata", "avro"))
        kind = ManifestWriterV2 if file.content == DataFileContent.DATA else _DeleteManifestWriter
        with kind(self._base.spec(), self._base.schema(), output, snapshot_id, "null") as writer:
            writer.add(
                ManifestEntry.from_args(
                    status=ManifestEntryStatus.ADDED, snapshot_id=snapshot_id, data_file=file
                )
            )
        self.put(output.location, output.buffer.getvalue())
        return writer.to_manifest_file()

    def _manifest_list(
        self, snapshot_id: int, parent_id: int | None, manifests: Sequence[ManifestFile]
    ) -> str:
        output = _MemoryFile(self._new_location("metadata", "avro"))
        sequence_number = self._base.next_sequence_number()
        with write_manifest_list(2, output, snapshot_id, parent_id, sequence_number, "null") as writer:
            writer.add_manifests(list(manifests))
        self.put(output.location, output.buffer.getvalue())
        return output.location
