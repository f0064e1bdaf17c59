"""Parquet, ORC and Avro files with every type and codec that Spark writes."""

import pytest

from spark_maintenance.judging import compact, compact_and_compare
from spark_maintenance.table import DATA, MERGE_ON_READ, POSITION_DELETES

INSTANTS = [
    "'0001-01-01 00:00:00'",
    "'9999-12-31 23:59:59.999999'",
    "'1969-12-31 23:59:58.123456'",
    "'1969-12-31 23:59:59.5'",
    "'1969-12-31 23:59:58.000001'",
    "'1582-10-10 12:00:00.25'",
    "'2014-12-31 23:59:59.999'",
    "'1970-01-01 00:00:00'",
]
FLOATS = ["'NaN'", "'Infinity'", "'-Infinity'", "'-0.0'", "0", "1.5", "'1.4E-45'"]
# Each column's type and values. A row takes the next value of each, and a null follows the last.
COLUMNS = {
    "flag": ("boolean", ["true", "false"]),
    "small": ("int", ["-2147483648", "2147483647", "0"]),
    "large": ("bigint", ["-9223372036854775808", "9223372036854775807", "0", "-1"]),
    "single": ("float", FLOATS),
    "wide": ("double", [*FLOATS, "'1.7976931348623157E308'"]),
    "cents": ("decimal(9, 2)", ["-9999999.99", "9999999.99", "0", "1.10", "100"]),
    "micros": ("decimal(18, 6)", ["-999999999999.999999", "999999999999.999999", "0.000001", "5"]),
    "huge": ("decimal(38, 10)", [f"-{'9' * 28}.{'9' * 10}", f"{'9' * 28}.{'9' * 10}", "-0.0000000001", "0"]),
    "text": ("string", ["''", "'plain'", "'żółć 🏔'", "repeat('long ', 300)", "'null'"]),
    "bytes": ("binary", ["X''", "X'00FF80'", f"X'{'FF' * 40}'"]),
    "day": ("date", ["'0001-01-01'", "'9999-12-31'", "'1969-12-31'", "'1582-10-10'"]),
    "instant": ("timestamp", INSTANTS),
    "wall": ("timestamp_ntz", INSTANTS),
    "numbers": ("array<int>", ["array()", "array(1, NULL, 3)", "array(NULL)"]),
    "grid": ("array<array<string>>", ["array(array('a'), NULL, array())", "array(array(NULL, 'b'))"]),
    "labels": ("map<string, double>", ["map()", "map('b', double('NaN'), 'a', NULL)"]),
    "by_number": ("map<int, array<decimal(20, 2)>>", ["map(2, array(1.25, NULL), 1, NULL)", "map()"]),
    "point": (
        "struct<x: float, seen: timestamp, inner: struct<name: string>>",
        ["struct(1.5, '1960-01-01 00:00:00.75', struct('n'))", "struct(NULL, NULL, NULL)"],
    ),
    "visits": (
        "array<struct<day: date, tags: map<string, binary>>>",
        ["array(struct('1900-01-01', map('k', X'01')), NULL, struct(NULL, NULL))", "array()"],
    ),
}
CODECS = {
    "parquet": ["uncompressed", "snappy", "gzip", "lz4", "lz4_raw", "zstd"],
    "orc": ["none", "zlib", "snappy", "lz4", "lzo", "zstd"],
    "avro": ["uncompressed", "gzip", "snappy", "zstd"],
}


def rows_of_every_type(start, stop):
    def column(kind, values):
        choices = ", ".join(f"CAST({value} AS {kind})" for value in [*values, "NULL"])
        return f"array({choices})[int(id % {len(values) + 1})]"

    return f"SELECT id, {', '.join(column(*each) for each in COLUMNS.values())} FROM range({start}, {stop})"


@pytest.mark.parametrize("file_format", CODECS)
def test_every_type_is_copied_exactly(table, file_format):
    columns = ", ".join(f"{name} {kind}" for name, (kind, _) in COLUMNS.items())
    table.create(f"id bigint NOT NULL, {columns}", {"write.format.default": file_format})
    table.insert(rows_of_every_type(0, 9))
    table.insert(rows_of_every_type(9, 40))
    assert table.formats(DATA) == [file_format.upper()] * 2
    compact_and_compare(table, duckdb_reads_input=file_format == "parquet")

    # One scan with every extreme: a single bound that is too tight would prune the only file.
    lowest = "small = -2147483648 AND cents = -9999999.99 AND day = '0001-01-01' AND huge < -1e27BD"
    assert table.ids(f"{lowest} AND isnan(single) AND text = '' AND instant < '0001-01-02'") == [0]
    highest = f"large = 9223372036854775807 AND wall > '9999-12-31 23:59:59.9' AND micros > {'9' * 12}"
    assert table.ids(f"{highest} AND wide = double('Infinity') AND day = '9999-12-31'") == [1]
    assert table.ids(f"bytes = X'{'FF' * 40}' AND text = 'żółć 🏔' AND flag IS NULL") == [2, 14, 26, 38]


@pytest.mark.parametrize("file_format", CODECS)
def test_every_codec_is_read(table, file_format):
    """The columns draw runs, deltas, outliers and dictionaries from the encoders."""
    table.create(
        "id bigint, run int, noise bigint, outliers bigint, word string, text string",
        {"write.format.default": file_format},
    )
    for turn, codec in enumerate(CODECS[file_format]):
        table.set({f"write.{file_format}.compression-codec": codec})
        table.insert(f"""
            SELECT id, int(id / 700), xxhash64(id), if(id % 97 = 0, id * 1000003, hash(id) % 50),
                nullif(concat('w', id % 7), 'w3'), sha2(string(id), 512)
            FROM range({turn * 3000}, {(turn + 1) * 3000})""")
    table.set({"write.parquet.compression-codec": "zstd"})
    assert table.formats(DATA) == [file_format.upper()] * len(CODECS[file_format])
    compact_and_compare(table, duckdb_reads_input=False)


@pytest.mark.parametrize("file_format", ["orc", "avro"])
def test_position_deletes_in_the_format_of_the_data(table, file_format):
    table.create(
        "id bigint, kind int, text string",
        MERGE_ON_READ | {"write.format.default": file_format, "write.orc.stripe-size-bytes": 65536},
        partitioned_by="kind",
    )
    table.insert("SELECT id, int(id % 2), md5(string(id)) FROM range(24000)")
    table.sql("DELETE FROM {t} WHERE id % 7 = 0 OR id > 23990")
    assert table.formats(POSITION_DELETES) == [file_format.upper()] * 2
    compact_and_compare(table, into=2, duckdb_reads_input=False)


def test_three_formats_are_packed_into_one_file(table):
    table.create("id bigint, text string", MERGE_ON_READ)
    for turn, file_format in enumerate(CODECS):
        table.set({"write.format.default": file_format})
        table.insert(f"SELECT id, '{file_format}' FROM range({3 * turn}, {3 * turn + 3})")
    table.sql("DELETE FROM {t} WHERE id % 3 = 1")
    assert table.formats(DATA) == ["AVRO", "ORC", "PARQUET"]
    compact_and_compare(table, duckdb_reads_input=False)


@pytest.mark.parametrize("shredded", [False, True], ids=["whole", "shredded"])
def test_variants_keep_their_values_and_types(table, shredded):
    properties = {"format-version": 3, "write.parquet.shred-variants": str(shredded).lower()}
    # Spark's vectorized reader refuses shredded variants.
    properties["read.parquet.vectorization.enabled"] = "false"
    table.create("id bigint, doc variant", MERGE_ON_READ | properties)
    table.insert("""
        SELECT id, parse_json(text) FROM VALUES
            (1, '{"a": 1, "b": {"c": [1, "two", null]}}'), (2, '{"a": 2, "d": 1.50}'), (3, '{"a": "text"}'),
            (4, 'null'), (5, NULL), (6, '{}') AS documents (id, text)""")
    table.insert("""
        VALUES (7, CAST(date '1969-12-31' AS variant)), (8, CAST(X'00FF' AS variant)),
            (9, parse_json('[1e300, 12345678901234567890]')), (10, CAST(repeat('long ', 40) AS variant))""")
    table.sql("DELETE FROM {t} WHERE id = 6")
    typed = "SELECT id, to_json(doc), schema_of_variant(doc), doc IS NULL FROM {t} ORDER BY id"
    by_spark, by_duckdb = table.sql(typed), table.duckdb_text()
    assert len(by_spark) == len(by_duckdb) == 9

    if shredded:
        assert "the variant column doc is shredded" in table.lake.maintain()["compaction"]["message"]
    else:
        compact(table)
    assert table.sql(typed) == by_spark
    assert table.duckdb_text() == by_duckdb
    assert table.ids("try_variant_get(doc, '$.a', 'int') = 2") == [2]
