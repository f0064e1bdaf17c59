"""Compaction changes no value, and the statistics that it writes hide no row."""

import math
import uuid
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg import types
from pyiceberg.expressions import EqualTo, GreaterThan, IsNaN, IsNull, LessThan, NotNaN
from pyiceberg.partitioning import PartitionField, PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.transforms import parse_transform

from harness.table_contents import append, data_files, ids_of, rows_of

PRIMITIVES = {
    "boolean": (types.BooleanType(), False, True),
    "int": (types.IntegerType(), -(2**31), 2**31 - 1),
    "long": (types.LongType(), -(2**63), 2**63 - 1),
    "float": (types.FloatType(), -1.5, 2.25),
    "double": (types.DoubleType(), -1e300, 1e300),
    "small decimal": (types.DecimalType(9, 2), Decimal("-1.28"), Decimal("1.28")),
    "medium decimal": (types.DecimalType(15, 2), Decimal("-0.01"), Decimal("9999999999999.99")),
    "large decimal": (types.DecimalType(38, 10), Decimal("-1.0000000001"), Decimal(f"{10**27}.0000000001")),
    "date": (types.DateType(), date(1969, 12, 31), date(2026, 3, 1)),
    "time": (types.TimeType(), time(0, 0, 0, 1), time(23, 59, 59, 999999)),
    "timestamp": (types.TimestampType(), datetime(1969, 12, 31, 23, 59), datetime(2026, 3, 1, 0, 0, 0, 1)),
    "timestamptz": (
        types.TimestamptzType(),
        datetime(1960, 1, 1, tzinfo=UTC),
        datetime(2026, 3, 1, tzinfo=UTC),
    ),
    "string": (types.StringType(), "", "żółć"),
    # Longer than both Iceberg's and Parquet's limits on a bound, so the upper one must be rounded up.
    "long string": (types.StringType(), "é" * 100 + "a", "é" * 100 + "z"),
    "uuid": (types.UUIDType(), uuid.UUID(int=1), uuid.UUID(int=2**127 - 1)),
    "fixed": (types.FixedType(3), b"\x00\x01\x02", b"\xff\xfe\xfd"),
    "binary": (types.BinaryType(), b"\x00", b"\xff" * 100),
}


def schema_with(value_type):
    return Schema(types.NestedField(1, "id", types.LongType()), types.NestedField(2, "value", value_type))


def append_values(table, values):
    for index, value in enumerate(values):
        append(table, [{"id": index, "value": value}])


def compact_to_one_file(lake, table):
    lake.maintain()
    assert len(data_files(table)) == 1


@pytest.mark.parametrize(("value_type", "low", "high"), PRIMITIVES.values(), ids=PRIMITIVES)
def test_a_primitive_type_keeps_its_values_and_filters_find_them(lake, value_type, low, high):
    table = lake.create_table(schema=schema_with(value_type))
    append_values(table, [low, None, high])
    compact_to_one_file(lake, table)

    assert [row["value"] for row in rows_of(table)] == [low, None, high]
    for row_filter in (EqualTo("value", low), IsNull("value"), EqualTo("value", high)):
        assert data_files(table, row_filter=row_filter), f"the statistics rule out {row_filter}"


def test_statistics_let_a_reader_skip_the_new_file(lake):
    table = lake.create_table(schema=schema_with(types.LongType()))
    append_values(table, [10, 20])
    compact_to_one_file(lake, table)
    for row_filter in (LessThan("value", 10), GreaterThan("value", 20), IsNull("value")):
        assert data_files(table, row_filter=row_filter) == set()


@pytest.mark.parametrize("value_type", [types.FloatType(), types.DoubleType()], ids=str)
@pytest.mark.parametrize(
    "values", [[math.nan, 1.5, None, -math.inf], [math.nan, math.nan]], ids=["mixed", "only"]
)
def test_nan_hides_no_row(lake, value_type, values):
    table = lake.create_table(schema=schema_with(value_type))
    append_values(table, values)
    filters = [
        IsNaN("value"),
        NotNaN("value"),
        IsNull("value"),
        GreaterThan("value", 1.0),
        LessThan("value", 0.0),
    ]
    before = [ids_of(table, row_filter=row_filter) for row_filter in filters]
    compact_to_one_file(lake, table)

    assert [ids_of(table, row_filter=row_filter) for row_filter in filters] == before
    assert repr([row["value"] for row in rows_of(table)]) == repr(values)


def test_nested_types_keep_their_values(lake):
    point = pa.struct([("x", pa.float64()), ("tags", pa.list_(pa.string()))])
    columns = {
        "id": pa.int64(),
        "point": point,
        "path": pa.list_(point),
        "counts": pa.map_(pa.string(), pa.int32()),
    }
    table = lake.create_table(schema=pa.schema(columns))
    rows = [
        {
            "id": 1,
            "point": {"x": 1.0, "tags": ["a", None]},
            "path": [{"x": 2.0, "tags": []}],
            "counts": [("a", 1)],
        },
        {"id": 2, "point": {"x": None, "tags": None}, "path": [], "counts": [("b", None)]},
        {"id": 3, "point": None, "path": None, "counts": None},
    ]
    for row in rows:
        append(table, [row])
    before = rows_of(table)
    compact_to_one_file(lake, table)
    assert rows_of(table) == before
    assert ids_of(table, row_filter="point.x = 1.0") == [1]


def test_columns_are_matched_by_id_across_schema_changes(lake):
    columns = {"id": pa.int64(), "a": pa.string(), "b": pa.string(), "reused": pa.string()}
    columns |= {"count": pa.int32(), "ratio": pa.float32(), "price": pa.decimal128(5, 2)}
    table = lake.create_table(schema=pa.schema(columns))
    old = {"id": 1, "count": 7, "ratio": 0.5, "price": Decimal("1.25")}
    append(table, [old | {"a": "first", "b": "second", "reused": "dropped"}])
    with table.update_schema() as schema:
        schema.rename_column("a", "renamed").delete_column("reused").move_first("price")
        schema.update_column("count", types.LongType()).update_column("ratio", types.DoubleType())
        schema.update_column("price", types.DecimalType(20, 2))
    with table.update_schema() as schema:
        schema.rename_column("b", "a").add_column("reused", types.StringType())
    new = {
        "id": 2,
        "count": 2**40,
        "ratio": 0.1,
        "price": Decimal(10**15),
        "renamed": "x",
        "a": "y",
        "reused": "z",
    }
    append(table, [new])
    compact_to_one_file(lake, table)

    assert rows_of(table) == [old | {"renamed": "first", "a": "second", "reused": None}, new]
    assert ids_of(table, row_filter="count = 7") == [1]


def test_fields_of_a_struct_are_matched_by_id_too(lake):
    point = pa.struct([("x", pa.int32()), ("gone", pa.string())])
    table = lake.create_table(schema=pa.schema({"id": pa.int64(), "point": point}))
    append(table, [{"id": 1, "point": {"x": 1, "gone": "old"}}])
    with table.update_schema() as schema:
        schema.rename_column("point.x", "east").delete_column("point.gone")
        schema.add_column(("point", "north"), types.StringType())
    append(table, [{"id": 2, "point": {"east": 2, "north": "n"}}])
    compact_to_one_file(lake, table)
    assert [row["point"] for row in rows_of(table)] == [{"east": 1, "north": None}, {"east": 2, "north": "n"}]


def test_files_without_field_ids_are_read_through_the_name_mapping(lake):
    table = lake.create_table()
    for number in (1, 2):
        location = f"{table.location()}/data/plain-{number}.parquet"
        with table.io.new_output(location).create() as file:
            pq.write_table(pa.table({"kind": ["plain"], "id": [number]}), file)
        table.add_files([location])
    with table.update_schema() as schema:
        schema.rename_column("kind", "label")
    compact_to_one_file(lake, table)
    assert rows_of(table) == [{"id": 1, "label": "plain"}, {"id": 2, "label": "plain"}]


@pytest.mark.parametrize(
    ("transform", "primitive"),
    [
        ("identity", "date"),
        ("identity", "small decimal"),
        ("identity", "timestamptz"),
        ("bucket[16]", "string"),
        ("truncate[1]", "string"),
        ("day", "timestamp"),
        ("month", "date"),
    ],
)
def test_partition_values_are_kept(lake, transform, primitive):
    value_type, low, high = PRIMITIVES[primitive]
    spec = PartitionSpec(PartitionField(2, 1000, parse_transform(transform), "part"))
    table = lake.create_table(schema=schema_with(value_type), partition_spec=spec)
    append_values(table, [low, high, low, high])
    partitions = {task.file.partition[0] for task in table.scan().plan_files()}
    lake.maintain()

    assert sorted(task.file.partition[0] for task in table.refresh().scan().plan_files()) == sorted(
        partitions
    )
    assert ids_of(table, row_filter=EqualTo("value", low)) == [0, 2]
    assert ids_of(table, row_filter=EqualTo("value", high)) == [1, 3]
