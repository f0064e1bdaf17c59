"""The three files of a one-row append to an unpartitioned format 2 table, made from templates."""

import functools
import io
import json

import pyarrow as pa
import pyarrow.parquet as pq

from catalog_bench import avro

SCHEMA = {
    "type": "struct",
    "schema-id": 0,
    "fields": [{"id": 1, "name": "id", "type": "long", "required": True}],
}
SPEC_ID = 0
DATA_CONTENT = 0
ADDED = 1
PLACEHOLDER_ID = b"ROW-ID-1"

DATA_FILE_TYPE = avro.record_type(
    "r2",
    (134, "content", "int"),
    (100, "file_path", "string"),
    (101, "file_format", "string"),
    (102, "partition", avro.record_type("r102")),
    (103, "record_count", "long"),
    (104, "file_size_in_bytes", "long"),
)
MANIFEST_HEADER = avro.header(
    avro.record_type(
        "manifest_entry",
        (0, "status", "int"),
        (1, "snapshot_id", ["null", "long"]),
        (3, "sequence_number", ["null", "long"]),
        (4, "file_sequence_number", ["null", "long"]),
        (2, "data_file", DATA_FILE_TYPE),
    ),
    {
        "schema": json.dumps(SCHEMA),
        "schema-id": "0",
        "partition-spec": "[]",
        "partition-spec-id": str(SPEC_ID),
        "format-version": "2",
        "content": "data",
    },
)
FIELD_SUMMARY_TYPE = avro.record_type(
    "r508",
    (509, "contains_null", "boolean"),
    (518, "contains_nan", ["null", "boolean"]),
    (510, "lower_bound", ["null", "bytes"]),
    (511, "upper_bound", ["null", "bytes"]),
)
MANIFEST_LIST_HEADER = avro.header(
    avro.record_type(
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
        (507, "partitions", ["null", {"type": "array", "element-id": 508, "items": FIELD_SUMMARY_TYPE}]),
        (519, "key_metadata", ["null", "bytes"]),
    ),
    {"format-version": "2"},
)
ONE_ADDED_NONE_EXISTING_OR_DELETED = avro.long(1) + avro.long(0) + avro.long(0)


@functools.cache
def _parquet_template() -> tuple[bytes, bytes]:
    """What comes before and after the row's id, which is stored once and as it is."""
    schema = pa.schema([pa.field("id", pa.int64(), nullable=False, metadata={"PARQUET:field_id": "1"})])
    rows = pa.table({"id": [int.from_bytes(PLACEHOLDER_ID, "little")]}, schema=schema)
    file = io.BytesIO()
    pq.write_table(rows, file, compression="none", use_dictionary=False, write_statistics=False)
    before, after = file.getvalue().split(PLACEHOLDER_ID)
    return before, after


def data_file(row_id: int) -> bytes:
    return row_id.to_bytes(8, "little").join(_parquet_template())


def manifest(snapshot_id: int, data_path: str, data_size: int) -> bytes:
    return MANIFEST_HEADER + avro.block(
        avro.long(ADDED),
        avro.PRESENT + avro.long(snapshot_id),
        avro.NULL,
        avro.NULL,
        avro.long(DATA_CONTENT),
        avro.string(data_path),
        avro.string("PARQUET"),
        avro.long(1),
        avro.long(data_size),
    )


def manifest_list(
    snapshot_id: int, sequence_number: int, manifest_path: str, manifest_size: int, parent: bytes | None
) -> bytes:
    """The parent's records are copied unread, so its list must be deflated and have the spec's fields."""
    added = avro.block(
        avro.string(manifest_path),
        avro.long(manifest_size),
        avro.long(SPEC_ID),
        avro.long(DATA_CONTENT),
        avro.long(sequence_number),
        avro.long(sequence_number),
        avro.long(snapshot_id),
        ONE_ADDED_NONE_EXISTING_OR_DELETED,
        ONE_ADDED_NONE_EXISTING_OR_DELETED,
        avro.NULL,
        avro.NULL,
    )
    return MANIFEST_LIST_HEADER + added + (avro.blocks_of(parent) if parent else b"")
