"""Files from Spark, DuckDB, Polars and pyarrow read back equal, before and after compaction."""

import io
import math
import uuid
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import duckdb
import polars as pl
import pyarrow as pa
import pytest

from harness.duck import duckdb_on_catalog
from harness.server import Server
from harness.spark import use_catalog
from harness.warehouse import Warehouse
from imports.writers_sources import Sources, parquet
from maintenance import avro

VECTORIZED = "read.parquet.vectorization.enabled"
INSTANTS = [datetime(2024, 2, 29, 1, 2, 3, 456789, UTC), datetime(1969, 12, 31, 23, 59, 58, 1, UTC)]
# Each column's type in Arrow and in Spark, and its first two values. A third row is null throughout.
FLAT = {
    "flag": (pa.bool_(), "boolean", [True, False]),
    "tiny": (pa.int8(), "tinyint", [127, -128]),
    "small": (pa.int16(), "smallint", [32767, -32768]),
    "single": (pa.float32(), "float", [1.5, -0.25]),
    "wide": (pa.float64(), "double", [1e300, -2.5]),
    "cents": (pa.decimal128(9, 2), "decimal(9, 2)", [Decimal("9999999.99"), Decimal("-0.01")]),
    "huge": (pa.decimal128(38, 10), "decimal(38, 10)", [Decimal("1e17"), Decimal("-0.0000000001")]),
    "text": (pa.string(), "string", ["żółć " * 30, ""]),
    "bytes": (pa.binary(), "binary", [b"\xff\x00", b""]),
    "day": (pa.date32(), "date", [date(2024, 2, 29), date(1969, 12, 31)]),
    "instant": (pa.timestamp("us", "UTC"), "timestamp", INSTANTS),
}
NESTED = {
    "numbers": (pa.list_(pa.int64()), "array<bigint>", [[1, None], []]),
    "labels": (pa.map_(pa.string(), pa.int64()), "map<string, bigint>", [{"a": 1, "b": None}, {}]),
    "point": (pa.struct({"x": pa.int64()}), "struct<x: bigint>", [{"x": 1}, {"x": None}]),
}
COLUMNS = FLAT | NESTED
# Only the first row of each file passes. One bound that is too tight would lose it.
FIRST_ROW = (
    "flag AND tiny = 127 AND wide > 1e299 AND cents = 9999999.99 AND huge > 1"
    " AND text >= 'żółć żółć żółć żółć' AND day = DATE '2024-02-29'"
    " AND instant > TIMESTAMP '2024-02-29 01:02:03'"
)


@pytest.fixture(scope="module")
def spark(shared_spark):
    return shared_spark


@pytest.fixture(scope="module")
def idle_server(tmp_path_factory):
    """Compacts only when it is told to."""
    with Server(tmp_path_factory.mktemp("server"), config='[maintenance]\nquiet = "24h"') as server:
        yield server


@pytest.fixture
def sources(idle_server, spark):
    lake = Warehouse(idle_server)
    use_catalog(spark, idle_server, lake.name, cached=False)
    return Sources(lake)


def sample(number, columns=COLUMNS):
    """The three rows of the file with this number."""
    arrays = {name: pa.array([*values, None], kind) for name, (kind, _, values) in columns.items()}
    return pa.table({"id": range(3 * number, 3 * number + 3), **arrays})


def plain(table):
    """Rows in the order of their ids, with UUIDs as text."""
    rows = sorted(table.to_pylist(maps_as_pydicts="strict"), key=lambda row: row["id"])
    return [{k: str(v) if isinstance(v, uuid.UUID) else v for k, v in row.items()} for row in rows]


def spark_plain(spark, columns):
    frame = spark.sql(f"SELECT {', '.join(columns)} FROM sales.events")
    rows = sorted((row.asDict(recursive=True) for row in frame.collect()), key=lambda row: row["id"])
    # PySpark gives instants in the machine's zone, without naming it.
    instants = [name for name, kind in frame.dtypes if kind == "timestamp"]
    return [row | {name: row[name].astimezone() for name in instants if row[name]} for row in rows]


def spark_ids(spark, condition):
    return sorted(row.id for row in spark.sql(f"SELECT id FROM sales.events WHERE {condition}").collect())


def spark_file(spark, folder, rows, file_format="parquet"):
    kinds = [f"{name} {COLUMNS[name][1]}" for name in rows.column_names[1:]]
    frame = spark.createDataFrame(
        [tuple(row.values()) for row in plain(rows)], ", ".join(["id bigint", *kinds])
    )
    frame.coalesce(1).write.format(file_format).mode("overwrite").save(folder.as_uri())
    return next(folder.glob("part-*")).read_bytes()


def check_every_engine(spark, sources, expected, condition, ids):
    lake, columns = sources.lake, list(expected[0])
    assert spark_plain(spark, columns) == expected
    # Without nested columns Spark takes another reader.
    flat = [name for name in columns if name not in NESTED]
    assert spark_plain(spark, flat) == [{name: row[name] for name in flat} for row in expected]
    assert spark_ids(spark, condition) == ids
    assert plain(sources.table().scan().to_arrow()) == expected
    with duckdb_on_catalog(lake.server, lake.name) as duck:
        duck.execute("SET TimeZone = 'UTC'")
        assert plain(duck.execute("FROM lake.sales.events").to_arrow_table()) == expected
        found = duck.execute(f"SELECT id FROM lake.sales.events WHERE {condition}").fetchall()
    assert sorted(row[0] for row in found) == ids


def test_every_writers_files_are_read_in_place(spark, sources, tmp_path):
    # Spark stores timestamps as INT96.
    sources.put("spark", spark_file(spark, tmp_path / "spark", sample(0)))
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as duck:
        duck.from_arrow(sample(1)).write_parquet(str(tmp_path / "duckdb"))
    sources.put("duckdb", (tmp_path / "duckdb").read_bytes())
    # Polars has no maps.
    written = io.BytesIO()
    pl.from_arrow(sample(2).drop_columns("labels")).write_parquet(written)
    sources.put("polars", written.getvalue())
    sources.put("arrow", parquet(sample(3), data_page_version="2.0", row_group_size=2))
    large = COLUMNS | {"text": (pa.large_string(), *COLUMNS["text"][1:])}
    sources.put("large", parquet(sample(4, large), store_decimal_as_integer=True, use_dictionary=False))
    assert sources.run() == (5, 0, 0), sources.rejected("reason")
    assert sources.table().properties[VECTORIZED] == "false"

    expected = [row for number in range(5) for row in plain(sample(number))]
    for row in expected[6:9]:
        row["labels"] = None
    check_every_engine(spark, sources, expected, FIRST_ROW, [0, 3, 6, 9, 12])
    sources.compact()
    check_every_engine(spark, sources, expected, FIRST_ROW, [0, 3, 6, 9, 12])


def test_rle_booleans_are_rewritten_for_a_table_that_insists_on_vectorized_reads(spark, sources):
    sources.put("plain", parquet(sample(0), use_dictionary=["text"], column_encoding={"flag": "PLAIN"}))
    assert sources.run() == (1, 0, 0)
    assert VECTORIZED not in sources.table().properties
    sources.table().transaction().set_properties({VECTORIZED: "true"}).commit_transaction()

    sources.put("rle", parquet(sample(1), data_page_version="2.0"))
    assert sources.run("--rewrite-rejected") == (0, 1, 0)
    check_every_engine(spark, sources, plain(sample(0)) + plain(sample(1)), FIRST_ROW, [0, 3])


def test_sparks_legacy_decimals_are_read_in_place_and_its_legacy_lists_rewritten(spark, sources, tmp_path):
    spark.conf.set("spark.sql.parquet.writeLegacyFormat", "true")
    try:
        sources.put("a-nested", spark_file(spark, tmp_path / "out", sample(0)))
        sources.put("b-flat", spark_file(spark, tmp_path / "out", sample(1, FLAT)))
    finally:
        spark.conf.unset("spark.sql.parquet.writeLegacyFormat")
    assert sources.run("--rewrite-rejected") == (1, 1, 0)
    expected = plain(sample(0)) + [row | dict.fromkeys(NESTED) for row in plain(sample(1, FLAT))]
    check_every_engine(spark, sources, expected, FIRST_ROW, [0, 3])


def test_arrows_other_types_are_read_in_place_or_rewritten(spark, sources):
    moment, key = datetime(2024, 2, 29, 1, 2, 3, 4000), uuid.UUID(int=2**127 + 1)
    # A column as pyarrow holds it, and its value in the table.
    in_place = {
        "key": (pa.array([key.bytes], pa.uuid()), str(key)),
        "wall": (pa.array([moment], pa.timestamp("us")), moment),
    }
    rewritten = {
        "millis": (pa.array([moment], pa.timestamp("ms")), moment),
        "nanos": (pa.array([moment], pa.timestamp("ns")), moment),
        "zoned": (pa.array([INSTANTS[0]], pa.timestamp("us", "+02:00")), INSTANTS[0]),
        "word": (pa.array(["a"]).dictionary_encode(), "a"),
        "u8": (pa.array([255], pa.uint8()), 255),
        "u32": (pa.array([2**32 - 1], pa.uint32()), 2**32 - 1),
        "u64": (pa.array([2**64 - 1], pa.uint64()), 2**64 - 1),
        "half": (pa.array([1.5], pa.float32()).cast(pa.float16()), 1.5),
        "nothing": (pa.nulls(1), None),
        "took": (pa.array([timedelta(seconds=2)], pa.duration("us")), 2_000_000),
        "document": (pa.array(["{}"], pa.json_()), "{}"),
    }
    columns = in_place | rewritten
    # The first file has every column, for the table's schema. Each of the others tries a few.
    files = [columns, *[in_place] * 4, *({name: column} for name, column in rewritten.items())]
    expected = []
    for number, held in enumerate(files):
        sources.put(f"{number:02}", parquet({"id": [number]} | {name: held[name][0] for name in held}))
        expected.append({"id": number} | {name: held[name][1] if name in held else None for name in columns})
    assert sources.run("--rewrite-rejected") == (4, 1 + len(rewritten), 0)

    condition = "millis > '2024-02-29 01:02:03' OR document = '{}'"
    check_every_engine(spark, sources, expected, condition, [0, 5, 15])
    sources.compact()
    check_every_engine(spark, sources, expected, condition, [0, 5, 15])


def test_spark_reads_orc_and_avro_in_place_and_finds_nans(spark, sources, tmp_path):
    """DuckDB reads neither format, and PyIceberg no Avro, until compaction has made them Parquet."""
    # Spark's ORC timestamps have no zone, so they would be another type.
    columns = {name: column for name, column in COLUMNS.items() if name != "instant"}
    sources.put("a.orc", spark_file(spark, tmp_path / "orc", sample(0, columns), "orc"))
    fields = [{"name": "id", "type": "long"}, {"name": "text", "type": "string"}]
    schema = {"type": "record", "name": "row", "fields": fields}
    sources.put("b.avro", avro.write(schema, [{"id": 3, "text": "avro"}], {}))
    for number, value in [(4, math.nan), (6, 1.0), (8, 1.0)]:
        sources.put(f"c{number}", parquet({"id": [number, number + 1], "wide": [1.0, value]}))
    assert sources.run() == (5, 0, 0), sources.rejected("reason")

    def check():
        rows = spark_plain(spark, ["id", *columns])
        assert (rows[:3], rows[3]["text"], len(rows)) == (plain(sample(0, columns)), "avro", 10)
        assert spark_ids(spark, FIRST_ROW.partition(" AND instant")[0]) == [0]
        assert spark_ids(spark, "wide = double('NaN')") == [5]

    check()
    sources.compact()
    check()
