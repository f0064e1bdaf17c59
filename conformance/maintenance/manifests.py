"""Manifests and manifest lists of formats 2 and 3."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from maintenance import avro
from maintenance.metadata import Json, Metadata

DATA, POSITION_DELETES, EQUALITY_DELETES = range(3)
EXISTING, ADDED, DELETED = range(3)
STATUS_NAMES = {EXISTING: "existing", ADDED: "added", DELETED: "deleted"}
PARTITION_TYPES = {
    "date": {"type": "int", "logicalType": "date"},
    "timestamp": {"type": "long", "logicalType": "timestamp-micros", "adjust-to-utc": False},
    "timestamptz": {"type": "long", "logicalType": "timestamp-micros", "adjust-to-utc": True},
}


@dataclass(frozen=True)
class Entry:
    """`file` is the spec's `data_file`. What a new entry will inherit is None."""

    file: Json
    spec_id: int
    partition: tuple[Any, ...]
    status: int = ADDED
    snapshot_id: int | None = None
    sequence: int | None = None
    file_sequence: int | None = None

    @property
    def path(self) -> str:
        return str(self.file["file_path"])

    @property
    def content(self) -> int:
        return int(self.file["content"])

    def metric(self, name: str) -> dict[int, Any]:
        return {pair["key"]: pair["value"] for pair in self.file.get(name) or []}


def read_entries(body: bytes, manifest: Json) -> list[Entry]:
    """With all that they inherit from `manifest`, their record in the manifest list."""
    entries, next_row_id = [], manifest.get("first_row_id")
    for record in avro.read(body):
        file, status = record["data_file"], record["status"]
        if next_row_id is not None and status != DELETED and file.get("first_row_id") is None:
            file["first_row_id"] = next_row_id
            next_row_id += file["record_count"]
        if status == EXISTING and record["sequence_number"] is None:
            raise ValueError(f"the existing entry of {file['file_path']} has no sequence number")
        numbers = [record[name] for name in ("sequence_number", "file_sequence_number")]
        entries.append(
            Entry(
                file,
                manifest["partition_spec_id"],
                tuple(file["partition"].values()),
                status,
                record["snapshot_id"] or manifest["added_snapshot_id"],
                *(manifest["sequence_number"] if number is None else number for number in numbers),
            )
        )
    return entries


def write_manifest(metadata: Metadata, entries: Sequence[Entry]) -> bytes:
    """The entries share a spec, and are all data or all deletes."""
    spec = metadata.spec(entries[0].spec_id)
    header = {
        "schema": json.dumps(metadata.schema()),
        "partition-spec": json.dumps(spec),
        "partition-spec-id": str(entries[0].spec_id),
        "format-version": str(metadata.version),
        "content": "data" if entries[0].content == DATA else "deletes",
    }
    names = [field["name"] for field in spec]
    records = [
        {
            "status": entry.status,
            "snapshot_id": entry.snapshot_id,
            "sequence_number": entry.sequence,
            "file_sequence_number": entry.file_sequence,
            "data_file": entry.file | {"partition": dict(zip(names, entry.partition, strict=True))},
        }
        for entry in entries
    ]
    return avro.write(_entry_schema(metadata, spec), records, header)


def describe_manifest(path: str, size: int, entries: Sequence[Entry], snapshot: Json) -> Json:
    """Its record in the manifest list of the snapshot that adds it."""
    sequence = snapshot["sequence-number"]
    live = [entry.sequence or sequence for entry in entries if entry.status != DELETED]
    record = {
        "manifest_path": path,
        "manifest_length": size,
        "partition_spec_id": entries[0].spec_id,
        "content": int(entries[0].content != DATA),
        "sequence_number": sequence,
        "min_sequence_number": min(live, default=sequence),
        "added_snapshot_id": snapshot["snapshot-id"],
    }
    for status, name in STATUS_NAMES.items():
        counts = [entry.file["record_count"] for entry in entries if entry.status == status]
        record |= {f"{name}_files_count": len(counts), f"{name}_rows_count": sum(counts)}
    return record


def write_list(version: int, manifests: Sequence[Json]) -> bytes:
    summary = _record(
        "r508",
        (509, "contains_null", "boolean"),
        (518, "contains_nan", ["null", "boolean"]),
        (510, "lower_bound", ["null", "bytes"]),
        (511, "upper_bound", ["null", "bytes"]),
    )
    schema = _record(
        "manifest_file",
        (500, "manifest_path", "string"),
        (501, "manifest_length", "long"),
        (502, "partition_spec_id", "int"),
        (517, "content", "int"),
        (515, "sequence_number", "long"),
        (516, "min_sequence_number", "long"),
        (503, "added_snapshot_id", "long"),
        (504, "added_files_count", "int"),
        (505, "existing_files_count", "int"),
        (506, "deleted_files_count", "int"),
        (512, "added_rows_count", "long"),
        (513, "existing_rows_count", "long"),
        (514, "deleted_rows_count", "long"),
        (507, "partitions", ["null", {"type": "array", "items": summary, "element-id": 508}]),
        *([(520, "first_row_id", ["null", "long"])] if version == 3 else []),
    )
    return avro.write(schema, manifests, {"format-version": str(version)})


def _entry_schema(metadata: Metadata, spec: list[Json]) -> Json:
    partition = [(each["field-id"], each["name"], ["null", _partition_type(metadata, each)]) for each in spec]
    of_format_3 = [(142, "first_row_id"), (144, "content_offset"), (145, "content_size_in_bytes")]
    file = _record(
        "r2",
        (134, "content", "int"),
        (100, "file_path", "string"),
        (101, "file_format", "string"),
        (102, "partition", _record("r102", *partition)),
        (103, "record_count", "long"),
        (104, "file_size_in_bytes", "long"),
        (109, "value_counts", _map(119, 120, "long")),
        (110, "null_value_counts", _map(121, 122, "long")),
        (125, "lower_bounds", _map(126, 127, "bytes")),
        (128, "upper_bounds", _map(129, 130, "bytes")),
        (135, "equality_ids", ["null", {"type": "array", "items": "int", "element-id": 136}]),
        (140, "sort_order_id", ["null", "int"]),
        (143, "referenced_data_file", ["null", "string"]),
        *((number, name, ["null", "long"]) for number, name in of_format_3 if metadata.version == 3),
    )
    return _record(
        "manifest_entry",
        (0, "status", "int"),
        (1, "snapshot_id", ["null", "long"]),
        (3, "sequence_number", ["null", "long"]),
        (4, "file_sequence_number", ["null", "long"]),
        (2, "data_file", file),
    )


def _partition_type(metadata: Metadata, field: Json) -> Any:
    if field["transform"].startswith(("identity", "truncate", "void")):
        source = metadata.columns[field["source-id"]]["type"]
        return PARTITION_TYPES.get(source, source)
    return PARTITION_TYPES["date"] if field["transform"] == "day" else "int"


def _record(name: str, *fields: tuple[int, str, Any]) -> Json:
    described = [
        {"field-id": number, "name": field, "type": kind} | ({"default": None} if type(kind) is list else {})
        for number, field, kind in fields
    ]
    return {"type": "record", "name": name, "fields": described}


def _map(key_id: int, value_id: int, value_type: str) -> list[Any]:
    pair = _record(f"k{key_id}_v{value_id}", (key_id, "key", "int"), (value_id, "value", value_type))
    return ["null", {"type": "array", "logicalType": "map", "items": pair}]
