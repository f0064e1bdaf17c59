"""Rows to and from Parquet, and the metrics that a manifest gives for them."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from maintenance.metadata import Json, Values

FIELD_ID = b"PARQUET:field_id"
DELETED_PATH, DELETED_POSITION = 2147483546, 2147483545
ROW_ID, LAST_UPDATED = 2147483540, 2147483539
POSITION_DELETE_COLUMNS = [
    {"id": DELETED_PATH, "name": "file_path", "type": "string", "required": True},
    {"id": DELETED_POSITION, "name": "pos", "type": "long", "required": True},
]
VARIANT = pa.struct([pa.field("metadata", pa.binary(), False), pa.field("value", pa.binary(), False)])
ARROW_TYPES = {
    "int": pa.int32(),
    "long": pa.int64(),
    "string": pa.string(),
    "date": pa.date32(),
    "timestamp": pa.timestamp("us"),
    "timestamptz": pa.timestamp("us", "UTC"),
    "timestamp_ns": pa.timestamp("ns"),
    "timestamptz_ns": pa.timestamp("ns", "UTC"),
    "binary": pa.binary(),
    "variant": VARIANT,
    "geometry": pa.binary(),
    "geography": pa.binary(),
}


def encode(
    columns: Sequence[Json], rows: Sequence[Values], *, field_ids: bool = True, **options: Any
) -> bytes:
    """A column's type is Iceberg's name for it, or an Arrow type. The options are PyArrow's."""
    schema = pa.schema(
        pa.field(
            column["name"],
            ARROW_TYPES.get(column["type"], column["type"]),
            not column["required"],
            {FIELD_ID: str(column["id"])} if field_ids else None,
        )
        for column in columns
    )
    values = {column["name"]: [row.get(column["id"]) for row in rows] for column in columns}
    buffer = io.BytesIO()
    pq.write_table(pa.table(values, schema), buffer, store_schema=False, **options)
    return buffer.getvalue()


def open_file(body: bytes) -> pq.ParquetFile:
    return pq.ParquetFile(pa.BufferReader(body))


def decode(body: bytes, name_mapping: Mapping[str, int]) -> list[Values]:
    table, columns = open_file(body).read(use_threads=False), {}
    for field, column in zip(table.schema, table.columns, strict=True):
        if number := (field.metadata or {}).get(FIELD_ID, name_mapping.get(field.name)):
            if pa.types.is_temporal(field.type):
                column = column.cast(f"int{field.type.bit_width}")
            columns[int(number)] = column.to_pylist()
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def metrics(columns: Sequence[Json], rows: Sequence[Values]) -> Json:
    """Bounds are not truncated."""
    found: Json = {"value_counts": [], "null_value_counts": [], "lower_bounds": [], "upper_bounds": []}
    for column in columns:
        values = [row[column["id"]] for row in rows if row.get(column["id"]) is not None]
        measured: Json = {"value_counts": len(rows), "null_value_counts": len(rows) - len(values)}
        if values and isinstance(values[0], int | str):
            measured["lower_bounds"] = _encode_bound(column["type"], min(values))
            measured["upper_bounds"] = _encode_bound(column["type"], max(values))
        for name, value in measured.items():
            found[name].append({"key": column["id"], "value": value})
    return found


def decode_bound(kind: str, bound: bytes) -> int | str:
    return bound.decode() if kind == "string" else int.from_bytes(bound, "little", signed=True)


def _encode_bound(kind: str, value: int | str) -> bytes:
    if isinstance(value, str):
        return value.encode()
    return value.to_bytes(ARROW_TYPES[kind].bit_width // 8, "little", signed=True)
