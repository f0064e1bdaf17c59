"""Avro container files. Logical types are left as the primitives beneath them."""

import io
import json
import struct
import zlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import zstandard

MAGIC = b"Obj\1"
SYNC_MARKER = bytes(range(16))
HEADER = {"type": "map", "values": "bytes"}
FLOATS = {"float": struct.Struct("<f"), "double": struct.Struct("<d")}


def write(schema: Any, records: Sequence[Any], metadata: Mapping[str, str]) -> bytes:
    header = {"avro.schema": json.dumps(schema), "avro.codec": "deflate", **metadata}
    head = MAGIC + _encode(HEADER, {key: value.encode() for key, value in header.items()}) + SYNC_MARKER
    if not records:
        return head
    block = zlib.compress(b"".join(_encode(schema, record) for record in records), wbits=-15)
    return head + _encode("long", len(records)) + _encode("bytes", block) + SYNC_MARKER


def read(body: bytes) -> list[Any]:
    header, blocks = _open(body)
    schema = json.loads(header["avro.schema"])
    records = []
    for count, block in blocks:
        stream = io.BytesIO(block)
        records += [_decode(schema, stream) for _ in range(count)]
    return records


def decompressed(body: bytes) -> bytes:
    return b"".join(block for _, block in _open(body)[1])


def _open(body: bytes) -> tuple[dict[str, bytes], list[tuple[int, bytes]]]:
    stream = io.BytesIO(body)
    if stream.read(len(MAGIC)) != MAGIC:
        raise ValueError("not an Avro file")
    header, marker = _decode(HEADER, stream), stream.read(len(SYNC_MARKER))
    blocks = []
    while stream.tell() < len(body):
        count, block = _long(stream), _decode("bytes", stream)
        blocks.append((count, _decompress(header.get("avro.codec", b"null"), block)))
        if stream.read(len(marker)) != marker:
            raise ValueError("an Avro block lacks its sync marker")
    return header, blocks


def _decompress(codec: bytes, block: bytes) -> bytes:
    match codec:
        case b"null":
            return block
        case b"deflate":
            return zlib.decompress(block, wbits=-15)
        case b"zstandard":
            return zstandard.ZstdDecompressor().decompressobj().decompress(block)
    raise ValueError(f"unknown Avro codec {codec!r}")


def _encode(schema: Any, value: Any) -> bytes:
    """The only unions that it writes are `["null", T]`."""
    if isinstance(schema, list):
        return b"\0" if value is None else b"\2" + _encode(schema[1], value)
    match kind := schema if isinstance(schema, str) else schema["type"]:
        case "int" | "long":
            zigzag, encoded = (value << 1) ^ (value >> 63), bytearray()
            while zigzag > 0x7F:
                encoded.append(zigzag & 0x7F | 0x80)
                zigzag >>= 7
            return bytes([*encoded, zigzag])
        case "boolean":
            return bytes([value])
        case "bytes":
            return _encode("long", len(value)) + bytes(value)
        case "string":
            return _encode("bytes", value.encode())
        case "record":
            return b"".join(_encode(field["type"], value.get(field["name"])) for field in schema["fields"])
        case "array":
            return _sequence([_encode(schema["items"], item) for item in value])
        case "map":
            return _sequence(
                [_encode("string", key) + _encode(schema["values"], value[key]) for key in value]
            )
    raise ValueError(f"cannot write the Avro type {kind}")


def _sequence(items: list[bytes]) -> bytes:
    return (_encode("long", len(items)) + b"".join(items) if items else b"") + b"\0"


def _decode(schema: Any, stream: io.BytesIO) -> Any:
    if isinstance(schema, list):
        return _decode(schema[_long(stream)], stream)
    match kind := schema if isinstance(schema, str) else schema["type"]:
        case "int" | "long":
            return _long(stream)
        case "null":
            return None
        case "record":
            return {field["name"]: _decode(field["type"], stream) for field in schema["fields"]}
        case "bytes":
            return stream.read(_long(stream))
        case "string":
            return stream.read(_long(stream)).decode()
        case "array":
            return [_decode(schema["items"], stream) for _ in _items(stream)]
        case "map":
            return {_decode("string", stream): _decode(schema["values"], stream) for _ in _items(stream)}
        case "boolean":
            return stream.read(1) == b"\1"
        case "fixed":
            return stream.read(schema["size"])
        case "float" | "double":
            return FLOATS[kind].unpack(stream.read(FLOATS[kind].size))[0]
    raise ValueError(f"cannot read the Avro type {kind}")


def _items(stream: io.BytesIO) -> Iterator[int]:
    while count := _long(stream):
        if count < 0:
            _long(stream)  # the block's size in bytes
        yield from range(abs(count))


def _long(stream: io.BytesIO) -> int:
    zigzag = shift = 0
    while True:
        byte = stream.read(1)[0]
        zigzag |= (byte & 0x7F) << shift
        if byte < 0x80:
            return (zigzag >> 1) ^ -(zigzag & 1)
        shift += 7
