"""Puffin files, and the deletion vectors in them."""

import json
import struct
import zlib
from collections.abc import Iterable
from typing import Any

from pyroaring import BitMap64

MAGIC = b"PFA1"
VECTOR_MAGIC = bytes.fromhex("d1d33964")
BLOB_OFFSET = len(MAGIC)


def file_of(blob: bytes, description: dict[str, Any]) -> bytes:
    """A file whose one blob is at `BLOB_OFFSET`."""
    footer = json.dumps({"blobs": [description | {"offset": BLOB_OFFSET, "length": len(blob)}]}).encode()
    return MAGIC + blob + MAGIC + footer + struct.pack("<II", len(footer), 0) + MAGIC


def encode_vector(positions: Iterable[int]) -> bytes:
    vector = VECTOR_MAGIC + BitMap64(positions).serialize()
    return struct.pack(">I", len(vector)) + vector + struct.pack(">I", zlib.crc32(vector))


def decode_vector(blob: bytes) -> set[int]:
    vector = blob[4:-4]
    framing = struct.pack(">II", len(vector), zlib.crc32(vector))
    if not vector.startswith(VECTOR_MAGIC) or blob[:4] + blob[-4:] != framing:
        raise ValueError("a deletion vector has the wrong magic, length or checksum")
    return set(BitMap64.deserialize(vector[len(VECTOR_MAGIC) :]))
