"""The metrics and partitions that an import takes from footers, and the files that it will not take."""

import io
import math
from datetime import datetime
from decimal import Decimal

import polars as pl
import pyarrow as pa
import pytest
from pyarrow import orc
from pyiceberg.partitioning import PartitionField, PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.transforms import BucketTransform, parse_transform
from pyiceberg.types import DecimalType, DoubleType, LongType, NestedField, StringType, TimestampType

from harness.duck import duckdb_on_catalog
from harness.table_contents import ids_of, rows_of
from imports.writers_sources import Sources, parquet
from maintenance import avro

BY_METRICS = ("--infer", "metrics")
ID = NestedField(1, "id", LongType())


@pytest.fixture
def sources(lake):
    return Sources(lake)


def duckdb_ids(lake, condition):
    with duckdb_on_catalog(lake.server, lake.name) as duck:
        found = duck.execute(f"SELECT id FROM lake.sales.events WHERE {condition} ORDER BY id").fetchall()
    return [row[0] for row in found]


def with_deprecated_statistics(body, lowest, highest, signed_lowest):
    """Moves a string column's statistics to the fields in which old writers compared bytes as signed."""

    def text(value):
        return bytes([len(value.encode())]) + value.encode()

    start = len(body) - 8 - int.from_bytes(body[-8:-4], "little")
    current = b"\x36\x00\x28" + text(highest) + b"\x18" + text(lowest) + b"\x11\x11"
    deprecated = b"\x18" + text(highest) + b"\x18" + text(signed_lowest) + b"\x16\x00"
    assert current in body[start:]
    footer = body[start:-8].replace(current, deprecated)
    return body[:start] + footer + len(footer).to_bytes(4, "little") + b"PAR1"


def test_metrics_are_complete_and_in_the_tables_types(lake, sources):
    fields = [NestedField(2, "price", DecimalType(20, 2)), NestedField(3, "ratio", DoubleType())]
    lake.create_table(schema=Schema(ID, *fields))
    rows = {
        "id": pa.array([5, -3, 7, 9], pa.int32()),
        "price": pa.array([Decimal("-1.50"), Decimal("2.25"), None, None], pa.decimal128(5, 2)),
        "ratio": pa.array([0.0, 0.5, 0.25, None], pa.float32()),
    }
    sources.put("fixed", parquet(rows, row_group_size=2))
    sources.put("integers", parquet(rows, row_group_size=2, store_decimal_as_integer=True))
    assert sources.run() == (2, 0, 0)

    for name, file in sources.files().items():
        assert (file.record_count, len(file.split_offsets)) == (4, 2)
        assert (file.value_counts, file.null_value_counts) == ({1: 4, 2: 4, 3: 4}, {1: 0, 2: 2, 3: 1})
        assert sorted(file.column_sizes) == [1, 2, 3] and not file.nan_value_counts
        assert sources.bounds(name, "id") == (-3, 9) and len(file.lower_bounds[1]) == 8
        assert sources.bounds(name, "price") == (Decimal("-1.50"), Decimal("2.25"))
        assert repr(sources.bounds(name, "ratio")) == "(-0.0, 0.5)"


def test_a_bound_in_doubt_is_left_out_and_filters_find_the_rows(lake, sources):
    # pyarrow gives no minimum and maximum to a row group with a very long value, or with only NaNs.
    partial = {"id": [1, 2], "text": ["m", "z" * 5000], "ratio": [1.0, math.nan]}
    sources.put("partial", parquet(partial, row_group_size=1))
    sources.put("bare", parquet({"id": [3], "text": ["bare"], "ratio": [2.0]}, write_statistics=False))
    old = parquet({"id": [4, 5, 6], "text": ["aé", "az", "b"], "ratio": [3.0, math.nan, 4.0]})
    sources.put("signed", with_deprecated_statistics(old, "az", "b", signed_lowest="aé"))
    assert sources.run() == (3, 0, 0)

    for name, column in [("partial", "text"), ("partial", "ratio"), ("bare", "id"), ("signed", "text")]:
        assert sources.bounds(name, column) == (None, None), (name, column)
    assert sources.bounds("signed", "ratio") == (3.0, 4.0)
    assert not sources.files()["bare"].null_value_counts
    assert "signed" in sources.files("text = 'az'")
    assert {"partial", "signed"} <= sources.files("ratio is nan").keys()
    assert ids_of(sources.table(), row_filter="text > 'y'") == duckdb_ids(lake, "text > 'y'") == [2]
    assert duckdb_ids(lake, "isnan(ratio)") == [2, 5]


def test_a_long_strings_upper_bound_is_rounded_up(lake, sources):
    long = "é" * 100
    sources.put("whole", parquet({"id": [1], "text": [long]}))
    cut = io.BytesIO()
    pl.DataFrame({"id": [2], "text": [long]}).write_parquet(cut)
    sources.put("cut", cut.getvalue())
    assert sources.run() == (2, 0, 0)

    assert sources.bounds("cut", "text") == ("é" * 16, "é" * 15 + "ê")
    equal = f"text = '{long}'"
    assert ids_of(sources.table(), row_filter=equal) == duckdb_ids(lake, equal) == [1, 2]


def test_int96_and_repeated_columns_get_no_bounds(sources):
    seen = pa.array([datetime(2024, 1, 1)], pa.timestamp("us"))
    rows = {"id": [1], "seen": seen, "tags": [[4, 5]], "point": [{"x": 6}]}
    sources.put("a", parquet(rows, use_deprecated_int96_timestamps=True))
    assert sources.run() == (1, 0, 0)
    assert sources.bounds("a", "seen") == sources.bounds("a", "tags.element") == (None, None)
    assert sources.bounds("a", "point.x") == (6, 6)


def test_metrics_modes_limit_the_manifest_but_not_the_proof(lake, sources):
    modes = {"write.metadata.metrics.default": "none", "write.metadata.metrics.column.id": "counts"}
    spec = PartitionSpec(PartitionField(2, 1000, parse_transform("identity"), "kind"))
    lake.create_table(partition_spec=spec, properties=modes)
    sources.put("a", parquet({"id": [1, 2], "kind": ["k" * 30] * 2}))
    assert sources.run(*BY_METRICS) == (1, 0, 0)
    file = sources.files()["a"]
    assert (file.partition[0], file.value_counts) == ("k" * 30, {1: 2})
    assert not file.lower_bounds and not file.upper_bounds


def times(*texts):
    return [datetime.fromisoformat(text) for text in texts]


BUCKET = BucketTransform(4).transform(LongType())
# The last of these shares a bucket with the first, and one between them does not.
BUCKET_MATES = list(range(1, next(n for n in range(9, 99) if BUCKET(n) == BUCKET(1)) + 1))
# A transform, its column's type, values that prove a partition, that partition, and values that prove none.
PROOFS = [
    ("identity", LongType(), [7, 7], 7, [7, 8]),
    ("identity", StringType(), ["é", "é"], "é", ["x" * 5000] * 2),
    ("truncate[10]", LongType(), [-10, -1], -10, [-1, 0]),
    ("truncate[2]", StringType(), ["éta", "été"], "ét", ["éa", "éb"]),
    ("bucket[4]", LongType(), [34, 34], BUCKET(34), BUCKET_MATES),
    ("year", TimestampType(), times("2024-01-01", "2024-12-31"), 54, times("2024-12-31", "2025-01-01")),
    ("month", TimestampType(), times("1970-02-01", "1970-02-28"), 1, times("1970-02-01", "1971-02-01")),
    ("day", TimestampType(), times("1969-12-31", "1969-12-31 23:59"), -1, times("1969-12-31", "1970-01-01")),
    ("hour", TimestampType(), times("1970-01-02", "1970-01-02 00:59"), 24, times("1970-01-02", "1970-01-03")),
]


@pytest.mark.parametrize(("transform", "kind", "proving", "partition", "spanning"), PROOFS)
def test_statistics_must_prove_the_partition(lake, sources, transform, kind, proving, partition, spanning):
    spec = PartitionSpec(PartitionField(2, 1000, parse_transform(transform), "part"))
    table = lake.create_table(schema=Schema(ID, NestedField(2, "value", kind)), partition_spec=spec)

    def put(name, values, **options):
        column = pa.array(values, pa.array(proving).type)
        sources.put(name, parquet({"id": range(len(values)), "value": column}, row_group_size=1, **options))

    put("proved", proving)
    put("nulls", [None, None])
    put("spanning", spanning)
    put("mixed", [proving[0], None])
    put("bare", proving, write_statistics=False)
    assert sources.run(*BY_METRICS) == (2, 0, 3)
    assert sources.rejected() == dict.fromkeys(["spanning", "mixed", "bare"], "partition")
    partitions = {name: file.partition[0] for name, file in sources.files().items()}
    assert partitions == {"proved": partition, "nulls": None}
    assert len(rows_of(table)) == 4


def test_equal_ends_of_a_double_prove_nothing(sources):
    sources.put("a", parquet({"id": [1, 2], "ratio": [1.0, math.nan]}))
    assert sources.run("--partition-by", "ratio", *BY_METRICS) == (0, 0, 1)
    assert sources.rejected() == {"a": "partition"}


def test_a_path_must_agree_with_the_files_own_column(lake, sources):
    lake.create_table(
        partition_spec=PartitionSpec(PartitionField(2, 1000, parse_transform("identity"), "kind"))
    )
    sources.put("kind=a/agrees", parquet({"id": [1], "kind": ["a"]}))
    sources.put("kind=a/differs", parquet({"id": [2, 3], "kind": ["a", "b"]}))
    sources.put("kind=c/lacks", parquet({"id": [4]}))
    assert sources.run("--infer", "path") == (2, 0, 1)
    assert sources.rejected() == {"kind=a/differs": "partition"}
    assert sources.bounds("kind=c/lacks", "kind") == ("c", "c")

    assert sources.run("--infer", "path", "--rewrite-rejected") == (0, 1, 0)
    assert [row["kind"] for row in rows_of(sources.table())] == ["a", "a", "b", "c"]


def test_orc_statistics_prove_a_partition_and_avro_has_none(sources):
    for name, days in [("one.orc", ["2024-03-01", "2024-03-01"]), ("two.orc", ["2024-03-01", "2024-03-02"])]:
        written = io.BytesIO()
        seen = times(f"{days[0]} 00:00:00.000001", f"{days[1]} 23:59:59.999999")
        orc.write_table(pa.table({"id": [1, None], "seen": seen, "text": ["a", "b"]}), written)
        sources.put(name, written.getvalue())
    wall = {"type": "long", "logicalType": "timestamp-micros", "adjust-to-utc": False}
    fields = [{"name": "id", "type": "long"}, {"name": "seen", "type": wall}]
    schema = {"type": "record", "name": "row", "fields": fields}
    sources.put("three.avro", avro.write(schema, [{"id": 3, "seen": 0}], {}))
    assert sources.run("--partition-by", "day(seen)", *BY_METRICS) == (1, 0, 2)

    assert sources.rejected() == {"two.orc": "partition", "three.avro": "partition"}
    file = sources.files()["one.orc"]
    assert (file.partition[0], file.null_value_counts) == (19783, {1: 1, 2: 0, 3: 0})
    assert sources.bounds("one.orc", "text") == ("a", "b")
    assert ids_of(sources.table(), row_filter="seen < '2024-03-01T00:00:00.000002'") == [1]
    assert sources.files("seen >= '2024-03-01T23:59:59.999999'").keys() == {"one.orc"}


def test_files_without_ids_survive_a_rename_and_compaction(lake, sources):
    for n in range(5):
        sources.put(f"{n}", parquet({"old": [f"value {n}"], "id": [n]}))
    assert sources.run() == (5, 0, 0)
    with sources.table().update_schema() as update:
        update.rename_column("old", "new")

    def check():
        assert rows_of(sources.table()) == [{"id": n, "new": f"value {n}"} for n in range(5)]
        assert duckdb_ids(lake, "new = 'value 3'") == [3]

    check()
    sources.compact()
    check()


def test_files_that_engines_would_misread_are_rewritten(lake, sources):
    def numbered(row, *ids):
        types = {"id": pa.int64(), "kind": pa.string()}
        fields = [
            pa.field(name, kind, metadata={"PARQUET:field_id": str(number)})
            for (name, kind), number in zip(types.items(), ids, strict=True)
        ]
        return parquet(pa.table([[row], ["k"]], schema=pa.schema(fields)))

    lake.create_table()
    sources.put("same-ids", numbered(1, 1, 2))
    sources.put("other-ids", numbered(2, 2, 1))
    sources.put("upper-case", parquet({"ID": [3], "Kind": ["k"]}))
    sources.put("wider", parquet({"extra": [0], "id": [4], "kind": ["k"]}))
    assert sources.run("--rewrite-rejected") == (1, 3, 0)
    assert "same-ids" in sources.files()
    assert ids_of(sources.table(), row_filter="kind = 'k'") == duckdb_ids(lake, "kind = 'k'") == [1, 2, 3, 4]


def test_no_rewrite_takes_a_file_that_does_not_fit(lake, sources):
    required = NestedField(1, "id", LongType(), required=True)
    lake.create_table(schema=Schema(required, NestedField(2, "seen", TimestampType())))
    sources.put("fits", parquet({"id": [1]}))
    sources.put("unrelated", parquet({"other": [1]}))
    sources.put("lacks-id", parquet({"seen": times("2024-01-01")}))
    sources.put("null-id", parquet({"id": [2, None]}))
    sources.put("text-id", parquet({"id": ["3"]}))
    sources.put("nanoseconds", parquet({"id": [4], "seen": pa.array([1001], pa.timestamp("ns"))}))
    sources.put("cut-short", parquet({"id": [5]})[:-10])
    assert sources.run("--rewrite-rejected") == (1, 0, 6)

    rejected = sources.rejected()
    assert (rejected.pop("cut-short"), set(rejected.values())) == ("damaged", {"schema"})
    assert "seen" in sources.rejected("reason")["nanoseconds"]
    assert ids_of(sources.table()) == [1]
