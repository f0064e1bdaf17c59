"""Just enough of Avro to write a container file, one record to a block."""

import json
import zlib
from typing import Any

SYNC_MARKER = bytes(range(16))
NULL = b"\0"
PRESENT = b"\2"


def long(value: int) -> bytes:
    zigzag = (value << 1) ^ (value >> 63)
    encoded = bytearray()
    while zigzag > 0x7F:
        encoded.append(zigzag & 0x7F | 0x80)
        zigzag >>= 7
    encoded.append(zigzag)
    return bytes(encoded)


def string(text: str) -> bytes:
    encoded = text.encode()
    return long(len(encoded)) + encoded


def record_type(name: str, *fields: tuple[int, str, Any]) -> dict[str, Any]:
    """Each field is its Iceberg id, its name and its type."""
    described = [{"field-id": number, "name": field, "type": kind} for number, field, kind in fields]
    return {"type": "record", "name": name, "fields": described}


def header(schema: dict[str, Any], metadata: dict[str, str]) -> bytes:
    entries = {"avro.schema": json.dumps(schema), "avro.codec": "deflate"} | metadata
    pairs = b"".join(string(key) + string(value) for key, value in entries.items())
    return b"Obj\1" + long(len(entries)) + pairs + long(0) + SYNC_MARKER


def block(*fields: bytes) -> bytes:
    record = zlib.compress(b"".join(fields), 1, wbits=-15)
    return long(1) + long(len(record)) + record + SYNC_MARKER


def blocks_of(file: bytes) -> bytes:
    """Those of any writer's file, made to fit under one of our headers."""
    marker = file[-len(SYNC_MARKER) :]
    return file.partition(marker)[2].replace(marker, SYNC_MARKER)
