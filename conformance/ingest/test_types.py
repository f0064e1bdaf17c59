"""Which type a new column gets, and how values fit the type that a column has."""

import gzip
import json
import uuid
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pyarrow as pa
import pytest

from ingest.inputs import csv_of, jsonl, parquet
from ingest.target import names_place

TEXT_FORMATS = pytest.mark.parametrize("encode", [csv_of, jsonl])
NESTED = "id long not null, tags list<string>, place struct<city: string, zip: int>, sizes map<string, long>"
LARGE_ROWS = 150_000
PADDING = "x" * 100


def numbered(values):
    return [{"id": number, "value": value} for number, value in enumerate(values)]


@TEXT_FORMATS
@pytest.mark.parametrize(
    ("values", "kind", "stored"),
    [
        ([1, None, -(2**63), 2**63 - 1], "long", None),
        ([1, 2.5], "double", None),
        ([True, None, False], "boolean", None),
        ([1, "many"], "string", ["1", "many"]),
        (["2024-02-13"], "date", [date(2024, 2, 13)]),
        (["2024-02-13T10:30:00.000001"], "timestamp", [datetime(2024, 2, 13, 10, 30, 0, 1)]),
        (
            ["2024-02-13T01:30:00+02:00", "2024-02-12T23:30:00Z", "2024-02-12T18:00:00-05:30"],
            "timestamptz",
            [datetime(2024, 2, 12, 23, 30, tzinfo=UTC)] * 3,
        ),
    ],
    ids=["long", "double", "boolean", "mixed", "date", "local time", "zoned time"],
)
def test_a_new_column_gets_the_type_of_its_values(table, encode, values, kind, stored):
    table.post(encode(numbered(values)))
    assert (table.types()["value"], table.column("value")) == (kind, stored or values)


def test_digits_in_a_json_string_stay_a_string(table):
    table.post(numbered(["12", "007"]))
    assert table.column("value") == ["12", "007"]


def test_nested_values_become_json_text(table):
    values = [{"city": "Zürich", "zip": [8001, None], "big": 2**63 - 1}, [1, {"a": 'say "hi"'}], {}, []]
    table.post(numbered([*values, None]))
    *texts, missing = table.column("value")
    assert (table.types()["value"], [*map(json.loads, texts)], missing) == ("string", values, None)


def test_nested_values_fill_nested_columns(table):
    full = {"id": 1, "tags": ["a", None], "place": {"zip": 8001, "city": "Zürich"}, "sizes": {"s": 1}}
    table.post([full], schema=NESTED)
    assert table.post([{"id": 2, "tags": [], "place": {"city": "Oslo"}}])["schema_changes"] == []
    typed = {
        "id": [3],
        "tags": [["b"]],
        "place": [{"zip": 1, "city": "Rome"}],
        "sizes": pa.array([[("m", 2)]], pa.map_(pa.string(), pa.int64())),
    }
    table.post(parquet(pa.table(typed)))
    assert table.tuples() == [
        (1, ["a", None], {"city": "Zürich", "zip": 8001}, [("s", 1)]),
        (2, [], {"city": "Oslo", "zip": None}, None),
        (3, ["b"], {"city": "Rome", "zip": 1}, [("m", 2)]),
    ]
    query = "SELECT tags[1], place.city, sizes['s'] FROM {table} ORDER BY id"
    assert table.query(query) == [("a", "Zürich", 1), (None, "Oslo", None), ("b", "Rome", None)]


def test_a_wrong_value_inside_a_nested_one_is_refused(table):
    message = table.refuse([{"id": 1}, {"id": 2, "place": {"zip": "north"}}], schema=NESTED)
    assert names_place(message, "place", 2), message


@TEXT_FORMATS
def test_a_stated_schema_gives_the_types(table, encode):
    token = uuid.UUID(int=2**127 + 5)
    schema = "id int not null, price decimal(22, 2), share float, opens time, token uuid, code string"
    record = {"id": 1, "price": "12345678901234567890.12", "share": 0.5, "opens": "09:30:00", "code": 42}
    table.post(encode([record | {"token": str(token)}]), schema=schema)
    assert [*table.types().values()] == ["int", "decimal(22, 2)", "float", "time", "uuid", "string"]
    assert table.required() == ["id"]
    assert table.query("FROM {table}") == [(1, Decimal(record["price"]), 0.5, time(9, 30), token, "42")]


def test_a_json_number_reaches_a_decimal_column_with_every_digit(table):
    table.post('{"id": 1, "price": 12345678901234567890.12}\n', schema="id long, price decimal(22, 2)")
    assert table.column("price") == [Decimal("12345678901234567890.12")]


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        ("id lung", "lung"),
        ("id long, id string", "id"),
        ("id long, tags list<", ""),
        ("id decimal(99, 2)", ""),
    ],
)
def test_a_schema_that_makes_no_sense_is_refused(table, schema, cause):
    assert cause in table.refuse([{"id": 1}], schema=schema)


def large_file(form, usual, odd, *, odd_first):
    """Some 20 MB, in which only the row with the highest id has the odd value."""

    def line(number, value):
        if form == "csv":
            return f"{number};{PADDING};{value}\n"
        return f'{{"id": {number}, "padding": "{PADDING}"{value}}}\n'

    lines = [line(number, usual) for number in range(LARGE_ROWS)]
    lines.insert(0 if odd_first else LARGE_ROWS, line(LARGE_ROWS, odd))
    return (("id;padding;value\n" if form == "csv" else "") + "".join(lines)).encode()


@pytest.mark.parametrize(
    ("form", "usual", "odd", "stored"),
    [
        ("csv", "7", "2.5", [7.0, 2.5]),
        ("csv", "7.50", "many", ["7.50", "many"]),
        ("csv", "7", "007", ["7", "007"]),
        ("csv", "", "7", [None, 7]),
        ("csv", "01/02/2024", "02/13/2024", [date(2024, 1, 2), date(2024, 2, 13)]),
        ("csv", "1.234", "2,5", [1234.0, 2.5]),
        ("jsonl", ', "value": 7', ', "value": 2.5', [7.0, 2.5]),
        ("jsonl", "", ', "value": true', [None, True]),
    ],
    ids=[
        "double",
        "text",
        "zeros",
        "first value",
        "date order",
        "decimal mark",
        "json double",
        "json column",
    ],
)
def test_a_late_value_decides_a_type_as_an_early_one_does(new_table, form, usual, odd, stored):
    early, late = new_table(), new_table()
    for table in (early, late):
        reply = table.post(large_file(form, usual, odd, odd_first=table is early))
        assert reply["records"] == LARGE_ROWS + 1
        groups = "SELECT value, count(*) FROM {table} GROUP BY value ORDER BY min(id)"
        assert table.query(groups) == [(stored[0], LARGE_ROWS), (stored[1], 1)]
    assert late.types() == early.types()
    assert len(late.load().snapshots) == 1
    assert late.stored() == late.reachable()


def test_a_late_value_is_heeded_in_a_gzipped_pipe_into_an_existing_table(new_table):
    table = new_table({"id": "long"})
    result = table.run("-", stdin=gzip.compress(large_file("csv", "7", "2.5", odd_first=False), 1))
    assert result.returncode == 0, result.stderr
    assert table.query("SELECT count(*), sum(value) FROM {table}") == [(LARGE_ROWS + 1, LARGE_ROWS * 7 + 2.5)]


@pytest.mark.parametrize(
    ("form", "usual", "odd", "line"),
    [("csv", "7", "many", LARGE_ROWS + 2), ("jsonl", ', "value": 7', ', "value": "many"', LARGE_ROWS + 1)],
    ids=["csv", "jsonl"],
)
def test_a_late_value_that_cannot_fit_undoes_the_whole_load(new_table, form, usual, odd, line):
    """The small target size has files finished before the bad value is met."""
    table = new_table({"id": "long", "value": "long"}, properties={"write.target-file-size-bytes": "65536"})
    message = table.refuse(large_file(form, usual, odd, odd_first=False))
    assert names_place(message, "value", line), message
