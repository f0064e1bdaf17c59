"""Parquet files that no library would write. A Thrift structure is a dictionary by field id."""

import gzip
import struct
from typing import Any, NamedTuple

import pyarrow as pa
import zstandard

from limits.caps import MIB

Struct = dict[int, Any]
INT64, BYTE_ARRAY, FIXED = 2, 6, 7
REQUIRED, OPTIONAL, REPEATED = range(3)
UNCOMPRESSED, SNAPPY, GZIP, LZ4, ZSTD = 0, 1, 2, 5, 6
PLAIN, RLE, DELTA_LENGTHS, DELTA_BYTES, FROM_DICTIONARY = 0, 3, 6, 7, 8
MOST = (1 << 31) - 1
ROOT = {4: b"root"}


class Encoded(NamedTuple):
    kind: int
    content: bytes


def varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + varint(number >> 7)


def repeated(item: Any, count: int) -> Encoded:
    kind, content = thrift(item)
    return Encoded(9, bytes([0xF0 | kind]) + varint(count) + content * count)


def thrift(value: Any) -> Encoded:
    if isinstance(value, Encoded):
        return value
    if isinstance(value, int):
        return Encoded(6, varint(value << 1))
    if isinstance(value, bytes):
        return Encoded(8, varint(len(value)) + value)
    if isinstance(value, list):
        items = [thrift(item) for item in value]
        return Encoded(
            9, bytes([0xF0 | items[0].kind]) + varint(len(items)) + b"".join(each for _, each in items)
        )
    fields = [(number, *thrift(member)) for number, member in value.items()]
    return Encoded(
        12, b"".join(bytes([kind]) + varint(number << 1) + each for number, kind, each in fields) + b"\0"
    )


def ending_in(footer: Struct, pages: bytes = b"") -> bytes:
    encoded = thrift(footer).content
    return b"PAR1" + pages + encoded + struct.pack("<I", len(encoded)) + b"PAR1"


def page(
    stored: bytes, values: int = 1, encoding: int = PLAIN, size: int | None = None, extra: Any = 0
) -> bytes:
    header = {
        1: 0,
        2: size or len(stored),
        3: len(stored),
        5: {1: values, 2: encoding, 3: RLE, 4: RLE},
        20: extra,
    }
    return thrift(header).content + stored


def dictionary(stored: bytes, values: int) -> bytes:
    return thrift({1: 2, 2: len(stored), 3: len(stored), 7: {1: values, 2: PLAIN}}).content + stored


def levels(*runs: tuple[int, int]) -> bytes:
    """Each run is a count and a level."""
    encoded = b"".join(varint(count << 1) + bytes([level]) for count, level in runs)
    return struct.pack("<I", len(encoded)) + encoded


def chunk(kind: int, codec: int = UNCOMPRESSED, size: int = 0) -> Struct:
    return {2: 4, 3: {1: kind, 2: [PLAIN], 4: codec, 5: 1, 6: size, 7: size, 9: 4}}


def file_of(
    pages: bytes, column: Struct | None = None, codec: int = UNCOMPRESSED, rows: int = 1, columns: int = 1
) -> bytes:
    """All its columns share the pages."""
    column = {1: INT64, 3: REQUIRED} | (column or {})
    schema = [ROOT | {5: columns}, *(column | {4: b"c%d" % number} for number in range(columns))]
    group = {1: repeated(chunk(column[1], codec, len(pages)), columns), 2: len(pages), 3: rows}
    return ending_in({1: 1, 2: schema, 3: rows, 4: [group]}, pages)


def nested(depth: int) -> bytes:
    schema = [ROOT | {5: 1}, *[{3: OPTIONAL, 4: b"a", 5: 1}] * depth, {1: INT64, 3: OPTIONAL, 4: b"a"}]
    return ending_in({1: 1, 2: schema, 3: 0, 4: repeated({}, 0)})


def wide(columns: int) -> bytes:
    leaves = repeated({1: INT64, 3: OPTIONAL, 4: b"a"}, columns).content.removeprefix(
        b"\xfc" + varint(columns)
    )
    schema = Encoded(9, b"\xfc" + varint(columns + 1) + thrift(ROOT | {5: columns}).content + leaves)
    return ending_in({1: 1, 2: schema, 3: 0, 4: repeated({}, 0)})


def empty_groups(groups: int, columns: int) -> bytes:
    schema = [
        ROOT | {5: columns},
        *({1: INT64, 3: OPTIONAL, 4: b"c%d" % number} for number in range(columns)),
    ]
    group = {1: repeated(chunk(INT64), columns), 2: 0, 3: 0}
    return ending_in({1: 1, 2: schema, 3: 0, 4: repeated(group, groups)})


def long_footer() -> bytes:
    return ending_in({1: 1, 6: bytes(64 * MIB)})


def expanding(codec: int, mebibytes: int, columns: int = 1) -> bytes:
    """A page that declares eight bytes."""
    zeros = bytes(16 * MIB)
    if codec == LZ4:
        stored = pa.compress(bytes(mebibytes * MIB), "lz4", asbytes=True)
    else:
        stored = (gzip.compress(zeros) if codec == GZIP else zstandard.compress(zeros)) * (mebibytes // 16)
    return file_of(page(stored, size=8), codec=codec, columns=columns)


def declaring_two_gibibytes() -> bytes:
    return file_of(page(varint(MOST) + b"\0a", size=MOST), codec=SNAPPY)


def countless_dictionary() -> bytes:
    return file_of(dictionary(bytes(8), MOST) + page(b"\1\2\0", encoding=FROM_DICTIONARY))


def countless_lengths(encoding: int) -> bytes:
    def run(count: int) -> bytes:
        return varint(128) + varint(4) + varint(count) + varint(0)

    prefixes = run(1) if encoding == DELTA_BYTES else b""
    return file_of(page(prefixes + run(1 << 45), encoding=encoding), {1: BYTE_ARRAY})


def endless_list() -> bytes:
    """One row, whose list is one value from a dictionary over and over."""
    values = levels((1, 0), (MOST - 1, 1)) + levels((MOST, 1)) + b"\1" + varint(MOST << 1) + b"\0"
    return file_of(dictionary(bytes(8), 1) + page(values, MOST, FROM_DICTIONARY), {3: REPEATED})


def vast_nulls() -> bytes:
    return file_of(page(levels((8192, 0)), 8192), {1: FIXED, 2: 1 << 30, 3: OPTIONAL}, rows=8192)


def repeating_a_long_value(rows: int, size: int) -> bytes:
    """It is valid."""
    entry = dictionary(struct.pack("<I", size) + bytes(size), 1)
    indices = page(b"\1" + varint(rows << 1) + b"\0", rows, FROM_DICTIONARY)
    return file_of(entry + indices, {1: BYTE_ARRAY}, rows=rows)


def slow_header() -> bytes:
    """Lists of booleans that take no bytes, and that the library would skip one by one."""
    return file_of(page(bytes(8), extra=repeated(Encoded(9, b"\xf1" + varint(MOST)), 1000)))
