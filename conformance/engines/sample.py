"""The rows that engines exchange, with the types on which they most often disagree."""

from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any

import pyarrow as pa

Row = tuple[Any, ...]

SCHEMA = pa.schema(
    [
        ("id", pa.int64()),
        ("kind", pa.string()),
        ("price", pa.decimal128(9, 2)),
        ("ratio", pa.float64()),
        ("due", pa.date32()),
        ("seen", pa.timestamp("us")),
        ("sizes", pa.list_(pa.int32())),
    ]
)
PARTITION_COLUMN = "kind"
# The first must be escaped in a path. Rows take turns.
KINDS = ("a b+ü", "plain")


def sample_row(row_id: int) -> Row:
    """Every third row has nulls."""
    kind = KINDS[row_id % len(KINDS)]
    if row_id % 3 == 0:
        return (row_id, kind, None, None, None, None, None)
    due = date(1969, 12, 30) + timedelta(days=row_id)
    seen = datetime(2026, 3, 1, 23, 59, 59, 123456 + row_id)
    return (row_id, kind, Decimal("-2.25") + row_id, row_id / 4, due, seen, [row_id, -1])


def sample_rows(ids: range | list[int]) -> list[Row]:
    return [sample_row(row_id) for row_id in ids]


def as_arrow(rows: list[Row]) -> pa.Table:
    return pa.Table.from_pylist([dict(zip(SCHEMA.names, row, strict=True)) for row in rows], schema=SCHEMA)
