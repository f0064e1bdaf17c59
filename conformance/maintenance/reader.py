"""Reads a snapshot by the rules of the spec's sections on scan planning, projection and row lineage."""

import json
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from maintenance import avro, parquet, puffin
from maintenance.manifests import DATA, DELETED, EQUALITY_DELETES, POSITION_DELETES, Entry, read_entries
from maintenance.metadata import Json, Metadata, Values
from maintenance.store import Store, canonical

CACHED_FILES = 4096


class Row(NamedTuple):
    values: Values
    entry: Entry
    position: int

    @property
    def lineage(self) -> tuple[int, int | None]:
        """`_row_id` and `_last_updated_sequence_number`, in format 3."""
        row_id, last_updated = self.values.get(parquet.ROW_ID), self.values.get(parquet.LAST_UPDATED)
        return (
            self.entry.file["first_row_id"] + self.position if row_id is None else row_id,
            self.entry.sequence if last_updated is None else last_updated,
        )


class Reader:
    """Remembers the files that it has read, so it does not notice if one is deleted later."""

    def __init__(self, store: Store) -> None:
        self.body = lru_cache(CACHED_FILES)(store.get)
        self._list = lru_cache(CACHED_FILES)(lambda path: avro.read(self.body(path)))
        self._entries = lru_cache(CACHED_FILES)(
            lambda path, *given: read_entries(self.body(path), dict(given))
        )
        self._stored = lru_cache(CACHED_FILES)(
            lambda path, *names: parquet.decode(self.body(path), dict(names))
        )

    def manifests(self, snapshot: Json | None) -> list[Json]:
        return self._list(snapshot["manifest-list"]) if snapshot else []

    def live_entries(self, manifest: Json) -> list[Entry]:
        numbers = [item for item in manifest.items() if isinstance(item[1], int)]
        return [each for each in self._entries(manifest["manifest_path"], *numbers) if each.status != DELETED]

    def files(self, snapshot: Json | None) -> list[Entry]:
        return [entry for manifest in self.manifests(snapshot) for entry in self.live_entries(manifest)]

    def reachable(self, snapshot: Json) -> set[str]:
        paths = [snapshot["manifest-list"], *(each["manifest_path"] for each in self.manifests(snapshot))]
        return {canonical(path) for path in [*paths, *(entry.path for entry in self.files(snapshot))]}

    def rows(self, metadata: Metadata, snapshot: Json | None) -> Iterator[Row]:
        """Each has every column that the table has ever had."""
        files = self.files(snapshot)
        for data in (entry for entry in files if entry.content == DATA):
            positions = self.deleted_positions(data, files)
            keys = self._deleted_keys(metadata, data, files)
            for position, values in enumerate(self.undeleted(metadata, data)):
                matched = any(tuple(values[number] for number in ids) in keys[ids] for ids in keys)
                if position not in positions and not matched:
                    yield Row(values, data, position)

    def undeleted(self, metadata: Metadata, data: Entry) -> list[Values]:
        """A data file's rows before any delete applies."""
        mapping = json.loads(metadata.json.get("properties", {}).get("schema.name-mapping.default", "[]"))
        names = [(name, field["field-id"]) for field in mapping for name in field["names"]]
        absent = {number: column.get("initial-default") for number, column in metadata.columns.items()}
        for field, value in zip(metadata.spec(data.spec_id), data.partition, strict=True):
            if field["transform"] == "identity":
                absent[field["source-id"]] = value
        return [absent | values for values in self._stored(data.path, *names)]

    def deleted_positions(self, data: Entry, files: list[Entry]) -> set[int]:
        applicable = [
            delete
            for delete in files
            if delete.content == POSITION_DELETES
            and delete.file.get("referenced_data_file") in (None, data.path)
            and _same_partition(data, delete)
            and _lead(delete, data) >= 0
        ]
        vectors = [delete for delete in applicable if delete.file["file_format"].lower() == "puffin"]
        if vectors:
            [vector] = vectors
            start, size = vector.file["content_offset"], vector.file["content_size_in_bytes"]
            return puffin.decode_vector(self.body(vector.path)[start : start + size])
        return {
            row[parquet.DELETED_POSITION]
            for delete in applicable
            for row in self._stored(delete.path)
            if row[parquet.DELETED_PATH] == data.path
        }

    def _deleted_keys(
        self, metadata: Metadata, data: Entry, files: list[Entry]
    ) -> dict[tuple[int, ...], set[tuple[object, ...]]]:
        keys: dict[tuple[int, ...], set[tuple[object, ...]]] = {}
        for delete in files:
            if delete.content != EQUALITY_DELETES or _lead(delete, data) <= 0:
                continue
            is_global = all(field["transform"] == "void" for field in metadata.spec(delete.spec_id))
            if is_global or _same_partition(data, delete):
                ids = tuple(delete.file["equality_ids"])
                found = {tuple(row[number] for number in ids) for row in self._stored(delete.path)}
                keys.setdefault(ids, set()).update(found)
        return keys


def _same_partition(one: Entry, other: Entry) -> bool:
    return (one.spec_id, one.partition) == (other.spec_id, other.partition)


def _lead(delete: Entry, data: Entry) -> int:
    """By how many sequence numbers the delete is the later one."""
    return (delete.sequence or 0) - (data.sequence or 0)
