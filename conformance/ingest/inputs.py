"""The same records in each format that a load takes."""

import csv
import io
import json
from collections.abc import Callable, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

Records = Sequence[dict[str, Any]]


def jsonl(records: Sequence[Any]) -> bytes:
    return "".join(f"{json.dumps(record, ensure_ascii=False)}\n" for record in records).encode()


def csv_of(records: Records) -> bytes:
    text = io.StringIO()
    writer = csv.DictWriter(text, _names(records), lineterminator="\n")
    writer.writeheader()
    for record in records:
        writer.writerow({name: _spelled(value) for name, value in record.items()})
    return text.getvalue().encode()


def parquet(records: Records | pa.Table) -> bytes:
    return _written(pq.ParquetWriter, records)


def arrow_file(records: Records | pa.Table) -> bytes:
    return _written(pa.ipc.new_file, records)


def arrow_stream(records: Records | pa.Table) -> bytes:
    return _written(pa.ipc.new_stream, records)


ENCODERS: dict[str, Callable[[Records], bytes]] = {
    "csv": csv_of,
    "jsonl": jsonl,
    "parquet": parquet,
    "arrow file": arrow_file,
    "arrow stream": arrow_stream,
}


def _names(records: Records) -> list[str]:
    return list(dict.fromkeys(name for record in records for name in record))


def _spelled(value: Any) -> Any:
    return json.dumps(value) if isinstance(value, bool) else value


def _written(new_writer: Callable[..., Any], records: Records | pa.Table) -> bytes:
    """In two batches or row groups, so that a reader which stops after the first is noticed."""
    rows: pa.Table = records
    if not isinstance(records, pa.Table):
        rows = pa.table({name: [record.get(name) for record in records] for name in _names(records)})
    file, middle = pa.BufferOutputStream(), len(rows) // 2
    with new_writer(file, rows.schema) as writer:
        for half in (rows.slice(0, middle), rows.slice(middle)):
            if len(half):
                writer.write_table(half)
    return bytes(file.getvalue())
