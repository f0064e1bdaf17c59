"""Small Avro, Arrow, ORC, gzip and JSON inputs that claim or expand to very much."""

import gzip
import io
import json
import struct
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa
import zstandard

from limits.caps import MIB
from limits.parquet_bombs import varint

SYNC = bytes(range(16))
LIST_FIELDS = {
    "manifest_path": "string",
    "manifest_length": "long",
    "partition_spec_id": "int",
    "added_snapshot_id": "long",
}
LIST_ROW = bytes(4)


def gzipped(start: bytes, filler: bytes, mebibytes: int) -> bytes:
    """Many members, which is quick to make."""
    return gzip.compress(start) + gzip.compress(filler * (MIB // len(filler))) * mebibytes


def gzipped_once(mebibytes: int) -> bytes:
    """One member, of spaces. It is cut short, and a reader must give up before it can tell."""
    packer = zlib.compressobj(wbits=-15)
    return (
        gzip.compress(b"")[:10] + (packer.compress(b" " * MIB) + packer.flush(zlib.Z_FULL_FLUSH)) * mebibytes
    )


def objects(count: int) -> str:
    """The JSON that takes the most memory for its length."""
    return "[" + '{"":0},' * count + "0]"


def _sized(content: bytes) -> bytes:
    return varint(len(content) << 1) + content


def manifest_list(
    extra_type: Any = "null",
    blocks: Sequence[tuple[int, bytes]] = (),
    header: Mapping[str, str] | None = None,
) -> bytes:
    """Its rows end with a field of that type. A block is a count, and the rows compressed with zstd."""
    fields = [{"name": name, "type": kind} for name, kind in (LIST_FIELDS | {"extra": extra_type}).items()]
    schema = json.dumps({"type": "record", "name": "manifest_file", "fields": fields})
    pairs = {"avro.schema": schema, "avro.codec": "zstandard", **(header or {})}
    head = varint(len(pairs) << 1) + b"".join(
        _sized(key.encode()) + _sized(text.encode()) for key, text in pairs.items()
    )
    return (
        b"Obj\1"
        + head
        + b"\0"
        + SYNC
        + b"".join(varint(count << 1) + _sized(rows) + SYNC for count, rows in blocks)
    )


def padded_list(block_mebibytes: int, blocks: int) -> bytes:
    row = zstandard.compress(LIST_ROW + _sized(bytes(block_mebibytes * MIB)))
    return manifest_list("bytes", [(1, row)] * blocks)


def list_of_millions() -> bytes:
    return manifest_list("null", [(1 << 20, zstandard.compress(LIST_ROW * (1 << 20)))] * 16)


def list_of_nulls() -> bytes:
    rows = zstandard.compress(LIST_ROW + varint(1 << 61) + b"\0")
    return manifest_list({"type": "array", "items": "null"}, [(1, rows)])


def nested_arrays(depth: int) -> Any:
    return {"type": "array", "items": nested_arrays(depth - 1)} if depth else "long"


def arrow_stream(column: Any, compression: str | None = None) -> bytes:
    sink, batch = io.BytesIO(), pa.record_batch({"a": column})
    with pa.ipc.new_stream(
        sink, batch.schema, options=pa.ipc.IpcWriteOptions(compression=compression)
    ) as writer:
        writer.write_batch(batch)
    return sink.getvalue()


def arrow_zeros(compression: str, declared: int = 512 * MIB) -> bytes:
    """A buffer of 512 MiB, which may declare less."""
    column = pa.Array.from_buffers(pa.int64(), 64 * MIB, [None, pa.py_buffer(bytes(512 * MIB))])
    magic = b"\x04\x22\x4d\x18" if compression == "lz4" else b"\x28\xb5\x2f\xfd"
    stream, prefix = arrow_stream(column, compression), struct.pack("<q", 512 * MIB) + magic
    assert stream.count(prefix) == 1
    return stream.replace(prefix, struct.pack("<q", declared) + magic)


def orc_with_footer_of(mebibytes: int) -> bytes:
    packed = zlib.compress(bytes(MIB), wbits=-15)
    footer = ((len(packed) << 1).to_bytes(3, "little") + packed) * mebibytes
    # The footer's length, zlib, the size of a chunk, and the magic.
    postscript = (
        b"\x08" + varint(len(footer)) + b"\x10\x01\x18" + varint(MIB) + varint(8000 << 3 | 2) + b"\3ORC"
    )
    return b"ORC" + footer + postscript + bytes([len(postscript)])
