"""A load adds columns, makes them optional and widens them. Any other change is refused."""

from decimal import Decimal

import pyarrow as pa
import pytest

from ingest.inputs import csv_of, jsonl, parquet
from ingest.target import names_place


def changes_of(reply, column):
    return [change for change in reply["schema_changes"] if column in change]


def test_a_new_column_is_added_as_optional_and_older_rows_have_null(new_table):
    table = new_table({"id": "long", "name": "string"})
    assert table.post([{"id": 1, "name": "a"}])["schema_changes"] == []
    reply = table.post([{"price": 2.5, "id": 2, "name": "b"}])
    assert (reply["schema_changes"], reply["created"]) == (["added price (double)"], False)
    assert (table.agreed(), table.required()) == ([(1, "a", None), (2, "b", 2.5)], ["id"])
    assert table.post([{"id": 3, "price": 4}])["schema_changes"] == []
    assert table.column("price") == [None, 2.5, 4.0]


def test_a_column_that_the_input_lacks_is_kept_and_becomes_optional(table):
    table.post([{"id": 1, "name": "a"}], schema="id long not null, name string not null")
    assert table.required() == ["id", "name"]
    assert changes_of(table.post([{"id": 2}]), "name")
    assert (table.agreed(), table.required()) == ([(1, "a"), (2, None)], ["id"])


def test_a_column_with_the_name_of_a_dropped_one_is_a_new_column(table):
    table.post([{"id": 1, "note": "dropped"}])
    table.drop_column("note")
    table.post([{"id": 2, "note": "new"}])
    assert table.agreed() == [(1, None), (2, "new")]


def test_an_int_column_widens_only_for_a_value_that_needs_it(new_table):
    table = new_table({"id": "long", "amount": "int"})
    assert table.post([{"id": 1, "amount": 2**31 - 1}])["schema_changes"] == []
    assert table.types()["amount"] == "int"
    assert changes_of(table.post([{"id": 2, "amount": 2**31}]), "amount")
    assert (table.types()["amount"], table.agreed()) == ("long", [(1, 2**31 - 1), (2, 2**31)])


@pytest.mark.parametrize(
    ("narrow", "wide", "arrow_type", "small", "large"),
    [
        ("int", "long", pa.int64(), 1, 2**40),
        ("float", "double", pa.float64(), 0.5, 1e300),
        ("decimal(5, 2)", "decimal(12, 2)", pa.decimal128(12, 2), Decimal("1.50"), Decimal("1234567890.12")),
    ],
    ids=["int", "float", "decimal"],
)
@pytest.mark.parametrize("source", ["parquet", "stated schema"])
def test_a_wider_type_widens_the_column(new_table, source, narrow, wide, arrow_type, small, large):
    table = new_table({"id": "long", "amount": narrow})
    table.post(f"id,amount\n1,{small}\n")
    if source == "parquet":
        reply = table.post(parquet(pa.table({"id": [2], "amount": pa.array([large], arrow_type)})))
    else:
        reply = table.post(f"id,amount\n2,{large}\n", schema=f"id long not null, amount {wide}")
    assert changes_of(reply, "amount")
    assert (table.types()["amount"], table.tuples()) == (wide, [(1, small), (2, large)])


def test_a_narrower_input_leaves_the_column_alone(new_table):
    table = new_table({"id": "long", "share": "double"})
    narrow = pa.table({"id": pa.array([1], pa.int16()), "share": pa.array([0.5], pa.float32())})
    assert table.post(parquet(narrow))["schema_changes"] == []
    assert table.tuples() == [(1, 0.5)]


@pytest.mark.parametrize(("encode", "line"), [(csv_of, 3), (jsonl, 2)], ids=["csv", "jsonl"])
@pytest.mark.parametrize(
    ("kind", "good", "bad"),
    [
        ("long", 1, "many"),
        ("long", 1, 2.5),
        ("long", 1, 2**63),
        ("double", 2.5, "many"),
        ("boolean", True, "perhaps"),
        ("date", "2024-02-13", "2024-02-30"),
        ("timestamptz", "2024-02-13T10:00:00Z", "soon"),
        ("decimal(9, 2)", 2.25, 2.0625),
    ],
    ids=str,
)
def test_a_value_that_does_not_fit_is_refused_with_its_place(new_table, encode, line, kind, good, bad):
    table = new_table({"id": "long", "amount": kind})
    message = table.refuse(encode([{"id": 1, "amount": good, "added": "a"}, {"id": 2, "amount": bad}]))
    assert names_place(message, "amount", line), message


def test_a_typed_input_or_a_schema_cannot_change_a_columns_kind(new_table):
    table = new_table({"id": "long", "amount": "long"})
    assert "amount" in table.refuse(parquet([{"id": 1, "amount": "many"}]))
    assert "amount" in table.refuse([{"id": 1, "amount": 5}], schema="id long not null, amount date")


def test_a_null_is_refused_where_the_stated_schema_forbids_it(table):
    message = table.refuse("id,name\n1,a\n2,\n", schema="id long, name string not null")
    assert names_place(message, "name", 3), message
