"""Writes the files of one snapshot."""

import random
import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Any

from maintenance import parquet, puffin
from maintenance.manifests import (
    DATA,
    DELETED,
    EQUALITY_DELETES,
    EXISTING,
    POSITION_DELETES,
    Entry,
    describe_manifest,
    write_list,
    write_manifest,
)
from maintenance.metadata import Json, Metadata, Values
from maintenance.reader import Reader, Row
from maintenance.store import Store

UNPARTITIONED = 0
"""Every table here starts with this spec, under which an equality delete is global."""
ROW_POSITION = 2147483645


class Change:
    """Rows are given by column name. Files are uploaded at once, and `request` gives the commit."""

    def __init__(self, store: Store, reader: Reader, metadata: Metadata, branch: str) -> None:
        self.metadata = metadata
        self.branch = branch
        self.parent = metadata.head(branch)
        self.snapshot_id = random.SystemRandom().getrandbits(63)
        self.location: str = metadata.json["location"]
        self.added: list[Entry] = []
        self.removed: list[Entry] = []
        self.uploads: list[str] = []
        self._store = store
        self._reader = reader

    def find(self, wanted: Callable[[Values], bool]) -> list[Row]:
        return [row for row in self._reader.rows(self.metadata, self.parent) if wanted(row.values)]

    def append(
        self, rows: Sequence[Json], *, columns: Sequence[Json] = (), path: str | None = None, **options: Any
    ) -> None:
        """One file for each partition, with `columns` or else the table's. See `parquet.encode`."""
        spec_id, partitions = self.metadata.json["default-spec-id"], defaultdict(list)
        for values in map(self.metadata.by_id, rows):
            partitions[self.metadata.partition_of(spec_id, values)].append(values)
        for partition, members in partitions.items():
            file = self._parquet(DATA, columns or self.metadata.schema()["fields"], members, path, **options)
            self.added.append(Entry(file, spec_id, partition))

    def delete_keys(self, keys: Sequence[Json], beside: Entry | None = None) -> None:
        """An equality delete: global, or in the partition of the file that it is beside."""
        rows = [self.metadata.by_id(key) for key in keys]
        columns = [self.metadata.columns[number] for number in rows[0]]
        file = self._parquet(EQUALITY_DELETES, columns, rows) | {"equality_ids": list(rows[0])}
        scope = (beside.spec_id, beside.partition) if beside else (UNPARTITIONED, ())
        self.added.append(Entry(file, *scope))

    def delete_rows(self, rows: Sequence[Row]) -> None:
        """A position delete file for each partition, or in format 3 a deletion vector for each file."""
        groups = defaultdict(list)
        for row in rows:
            entry = row.entry
            groups[entry.path if self.metadata.version == 3 else (entry.spec_id, entry.partition)].append(row)
        for group in groups.values():
            file = self._vector(group) if self.metadata.version == 3 else self._positions(group)
            self.added.append(Entry(file, group[0].entry.spec_id, group[0].entry.partition))

    def remove(self, entry: Entry) -> None:
        """Takes a data file out, with its deletion vector. Other deletes are left to dangle."""
        self.removed += [entry, *self._vectors_of(entry)]

    def request(self) -> Json:
        snapshot = {
            "snapshot-id": self.snapshot_id,
            "sequence-number": self.metadata.json["last-sequence-number"] + 1,
            "timestamp-ms": time.time_ns() // 1_000_000,
            "schema-id": self.metadata.json["current-schema-id"],
            "summary": self._summary(),
        }
        parent_id = self.parent["snapshot-id"] if self.parent else None
        if parent_id is not None:
            snapshot["parent-snapshot-id"] = parent_id
        manifests = self._manifests(snapshot)
        if self.metadata.version == 3:
            first = self.metadata.json["next-row-id"]
            snapshot |= {"first-row-id": first, "added-rows": _assign_row_ids(manifests, first)}
        snapshot["manifest-list"] = self._upload(
            "metadata", "avro", write_list(self.metadata.version, manifests)
        )
        move = {"ref-name": self.branch, "type": "branch", "snapshot-id": self.snapshot_id}
        return {
            "requirements": [
                {"type": "assert-ref-snapshot-id", "ref": self.branch, "snapshot-id": parent_id}
            ],
            "updates": [
                {"action": "add-snapshot", "snapshot": snapshot},
                {"action": "set-snapshot-ref"} | move,
            ],
        }

    def _manifests(self, snapshot: Json) -> list[Json]:
        new = defaultdict(list)
        for entry in self.added:
            new[entry.spec_id, entry.content == DATA].append(entry)
        manifests = [self._manifest(entries, snapshot) for entries in new.values()]
        for manifest in self._reader.manifests(self.parent):
            entries = self._reader.live_entries(manifest) if self.removed else []
            if any(entry in self.removed for entry in entries):
                manifests.append(self._manifest([self._carried(entry) for entry in entries], snapshot))
            elif manifest["added_files_count"] or manifest["existing_files_count"]:
                manifests.append(dict(manifest))
        return manifests

    def _carried(self, entry: Entry) -> Entry:
        if entry in self.removed:
            return replace(entry, status=DELETED, snapshot_id=self.snapshot_id)
        return replace(entry, status=EXISTING)

    def _manifest(self, entries: Collection[Entry], snapshot: Json) -> Json:
        owned = [replace(entry, snapshot_id=entry.snapshot_id or self.snapshot_id) for entry in entries]
        body = write_manifest(self.metadata, owned)
        return describe_manifest(self._upload("metadata", "avro", body), len(body), owned, snapshot)

    def _summary(self) -> dict[str, str]:
        adds_data = any(entry.content == DATA for entry in self.added)
        deletes = self.removed or any(entry.content != DATA for entry in self.added)
        summary = {"operation": "append" if not deletes else "overwrite" if adds_data else "delete"}
        before = self.parent["summary"] if self.parent else {}
        added, removed = _counts(self.added), _counts(self.removed)
        for name in added:
            summary[f"total-{name}"] = str(int(before.get(f"total-{name}", 0)) + added[name] - removed[name])
            if added[name]:
                summary[f"added-{name}"] = str(added[name])
        return summary

    def _positions(self, rows: Sequence[Row]) -> Json:
        places = sorted((row.entry.path, row.position) for row in rows)
        values = [{parquet.DELETED_PATH: path, parquet.DELETED_POSITION: place} for path, place in places]
        return self._parquet(POSITION_DELETES, parquet.POSITION_DELETE_COLUMNS, values)

    def _vector(self, rows: Sequence[Row]) -> Json:
        data = rows[0].entry
        earlier = self._reader.deleted_positions(data, self._reader.files(self.parent))
        positions = earlier | {row.position for row in rows}
        self.removed += self._vectors_of(data)
        blob = puffin.encode_vector(positions)
        properties = {"referenced-data-file": data.path, "cardinality": str(len(positions))}
        description = {"type": "deletion-vector-v1", "fields": [ROW_POSITION], "properties": properties}
        body = puffin.file_of(blob, description | {"snapshot-id": -1, "sequence-number": -1})
        return {
            "content": POSITION_DELETES,
            "file_path": self._upload("data", "puffin", body),
            "file_format": "PUFFIN",
            "record_count": len(positions),
            "file_size_in_bytes": len(body),
            "referenced_data_file": data.path,
            "content_offset": puffin.BLOB_OFFSET,
            "content_size_in_bytes": len(blob),
        }

    def _vectors_of(self, data: Entry) -> list[Entry]:
        files = self._reader.files(self.parent)
        return [entry for entry in files if entry.file.get("referenced_data_file") == data.path]

    def _parquet(
        self,
        content: int,
        columns: Sequence[Json],
        rows: Sequence[Values],
        path: str | None = None,
        *,
        metrics: bool = True,
        **options: Any,
    ) -> Json:
        body = parquet.encode(columns, rows, **options)
        return {
            "content": content,
            "file_path": self._upload("data", "parquet", body, path),
            "file_format": "PARQUET",
            "record_count": len(rows),
            "file_size_in_bytes": len(body),
        } | (parquet.metrics(columns, rows) if metrics else {})

    def _upload(self, folder: str, extension: str, body: bytes, path: str | None = None) -> str:
        path = path or f"{self.location}/{folder}/{uuid.uuid4()}.{extension}"
        self._store.put(path, body)
        self.uploads.append(path)
        return path


def _assign_row_ids(manifests: list[Json], first: int) -> int:
    """Returns how many it gave out."""
    given = 0
    for manifest in manifests:
        if manifest["content"] == DATA and manifest.get("first_row_id") is None:
            manifest["first_row_id"] = first + given
            given += manifest["added_rows_count"] + manifest["existing_rows_count"]
    return given


def _counts(entries: Sequence[Entry]) -> dict[str, int]:
    def records(content: int) -> int:
        return sum(entry.file["record_count"] for entry in entries if entry.content == content)

    return {
        "data-files": sum(entry.content == DATA for entry in entries),
        "delete-files": sum(entry.content != DATA for entry in entries),
        "files-size": sum(entry.file["file_size_in_bytes"] for entry in entries),
        "records": records(DATA),
        "position-deletes": records(POSITION_DELETES),
        "equality-deletes": records(EQUALITY_DELETES),
    }
