"""CSV, JSON Lines, Parquet and Arrow, plain and gzipped."""

import gzip
import json
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from ingest.inputs import ENCODERS, arrow_file, arrow_stream, jsonl, parquet
from ingest.target import counts

RECORDS = [
    {"id": 1, "name": "Zoë, 東京", "price": 2.5, "paid": True},
    {"id": 2, "name": 'two\n"lines"', "price": -0.25, "paid": False},
    {"id": 3, "name": None, "price": None, "paid": None},
]
ROWS = [tuple(record.values()) for record in RECORDS]
MANY = [{"id": number, "name": f"name {number * 7919}"} for number in range(5000)]


@pytest.mark.parametrize("pack", [bytes, gzip.compress], ids=["plain", "gzipped"])
@pytest.mark.parametrize("form", ENCODERS)
def test_the_content_decides_the_format(table, form, pack):
    assert counts(table.post(pack(ENCODERS[form](RECORDS)))) == {"inserted": 3}
    assert table.types() == {"id": "long", "name": "string", "price": "double", "paid": "boolean"}
    assert table.tuples() == ROWS


@pytest.mark.parametrize("form", ENCODERS)
def test_the_command_reads_a_file_and_standard_input(table, tmp_path, form):
    file = tmp_path / "rows"
    file.write_bytes(ENCODERS[form](RECORDS[:2]))
    piped = ENCODERS[form](RECORDS[1:])
    results = [table.run(file, "--json"), table.run("-", "--json", "--format", form.split()[0], stdin=piped)]
    assert [result.returncode for result in results] == [0, 0], results
    assert [json.loads(result.stdout)["records"] for result in results] == [2, 2]
    assert table.agreed() == [ROWS[0], ROWS[1], ROWS[1], ROWS[2]]


def test_every_member_of_a_gzip_file_is_read(table):
    table.post(gzip.compress(b"id,name\n1,a\n") + gzip.compress(b"2,b\n"))
    assert table.tuples() == [(1, "a"), (2, "b")]


def test_json_lines_may_have_a_bom_blank_lines_any_order_of_fields_and_no_last_newline(table):
    table.post('\ufeff{"id": 1, "name": "a"}\r\n\r\n{"name": "\\u00e9\\ud83d\\ude00", "id": 2}\n\n{"id": 3}')
    assert table.tuples() == [(1, "a"), (2, "é😀"), (3, None)]


@pytest.mark.parametrize("encode", [parquet, arrow_file, arrow_stream])
def test_typed_formats_keep_their_types(table, encode):
    moment = datetime(2024, 2, 13, 10, 30, 0, 123000)
    columns = {
        "id": (1, pa.int64(), "long"),
        "price": (Decimal("12345678901234567.89"), pa.decimal128(19, 2), "decimal(19, 2)"),
        "day": (date(1969, 12, 31), pa.date32(), "date"),
        "local": (moment, pa.timestamp("ms"), "timestamp"),
        "zoned": (moment.replace(tzinfo=UTC), pa.timestamp("us", "Asia/Tokyo"), "timestamptz"),
        "raw": (b"\x00\xff", pa.binary(), "binary"),
        "digits": ("12", pa.large_string(), "string"),
        "label": ("red", pa.dictionary(pa.int8(), pa.string()), "string"),
        "unsigned": (2**32 - 1, pa.uint32(), "long"),
    }
    table.post(
        encode(pa.table({name: pa.array([value], kind) for name, (value, kind, _) in columns.items()}))
    )
    assert table.types() == {name: stored for name, (_, _, stored) in columns.items()}
    assert table.tuples() == [tuple(value for value, _, _ in columns.values())]


def test_parquet_columns_match_by_name_and_not_by_another_tables_field_ids(new_table):
    table = new_table({"id": "long", "amount": "long"})
    fields = [
        pa.field(name, pa.int64(), metadata={"PARQUET:field_id": number})
        for name, number in [("amount", "1"), ("id", "2")]
    ]
    table.post(parquet(pa.table({"amount": [50], "id": [1]}, pa.schema(fields))))
    assert table.agreed() == [(1, 50)]


@pytest.mark.parametrize(
    "damaged",
    [
        pytest.param(lambda: gzip.compress(jsonl(MANY))[:-200], id="gzip cut short"),
        pytest.param(lambda: gzip.compress(jsonl(MANY))[:-8] + bytes(8), id="gzip with a wrong checksum"),
        pytest.param(lambda: parquet(MANY)[:-200], id="parquet cut short"),
        pytest.param(lambda: b"PAR1" + b"\xff" * 2000 + parquet(MANY)[2004:], id="parquet with a bad page"),
        pytest.param(lambda: arrow_file(MANY)[:-2000], id="arrow file cut short"),
        pytest.param(lambda: arrow_stream(MANY)[:-2000], id="arrow stream cut short"),
    ],
)
def test_a_damaged_input_loads_nothing(table, damaged):
    assert table.refuse(damaged())


@pytest.mark.parametrize("line", ['{"id": 3', '{"id": 3,}', "[3]", "3", "id"])
def test_a_line_that_is_no_json_object_is_named(table, line):
    assert "line 3" in table.refuse(f'{{"id": 1}}\n\n{line}\n{{"id": 4}}\n')


def test_json_nested_without_end_is_refused(table):
    assert "line 1" in table.refuse('{"id": 1, "deep": ' + "[" * 200_000 + "\n")


@pytest.mark.parametrize("form", ["jsonl", "parquet", "arrow"])
def test_a_stated_format_is_not_second_guessed(table, form):
    assert table.refuse("id,name\n1,a\n", format=form)
