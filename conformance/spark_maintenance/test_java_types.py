"""Types and initial defaults that only Iceberg's Java library writes, which is therefore the judge."""

import pytest

FORMATS = ["parquet", "avro", "orc"]
ROUTE = "namespaces/sales/tables"
# Each column's type, then its lowest value, another and its highest.
COLUMNS = {
    "token": (
        "uuid",
        "00000000-0000-0000-0000-000000000001",
        "f79c3e09-677c-4bbd-a479-3f349cb785e7",
        "7fffffff-ffff-ffff-ffff-ffffffffffff",
    ),
    "code": ("fixed[3]", "000000", "80007f", "ffffff"),
    "clock": ("time", "00:00:00", "12:34:56.000001", "23:59:59.999999"),
    "wall": (
        "timestamp_ns",
        "1677-09-22T00:00:00.000000001",
        "1969-12-31T23:59:58.999999999",
        "2262-04-11T00:00:00.123456789",
    ),
    "instant": (
        "timestamptz_ns",
        "1900-01-01T00:00:00.000000001Z",
        "1970-01-01T00:00:00Z",
        "2026-03-01T12:00:00.987654321Z",
    ),
}
# Each column's type and default, as the table's metadata and GenericRows.java both write it.
DEFAULTS = {
    "flag": ("boolean", True),
    "small": ("int", -7),
    "large": ("long", 2**53 + 1),
    "single": ("float", 0.5),
    "wide": ("double", -0.1),
    "price": ("decimal(20, 2)", "-14.20"),
    "text": ("string", "żółć"),
    "bytes": ("binary", "00ff"),
    "code": ("fixed[3]", "80007f"),
    "token": ("uuid", "f79c3e09-677c-4bbd-a479-3f349cb785e7"),
    "day": ("date", "1969-12-31"),
    "clock": ("time", "22:31:08.123456"),
    "micros": ("timestamp", "1969-12-31T23:59:59.999999"),
    "nanos": ("timestamp_ns", "2017-11-16T22:31:08.123456789"),
}


def field(field_id, name, kind, **more):
    return {"id": field_id, "name": name, "type": kind, "required": False} | more


def struct(*fields):
    return {"type": "struct", "fields": list(fields)}


def create(table, *fields, **request):
    schema = struct(field(1, "id", "long"), *fields)
    table.lake.rest.post(
        ROUTE, {"name": "events", "schema": schema, "properties": {"format-version": "3"}} | request
    )


def replace_schema(table, *fields):
    schema = struct(field(1, "id", "long"), *fields) | {"schema-id": 1}
    updates = [{"action": "add-schema", "schema": schema}, {"action": "set-current-schema", "schema-id": -1}]
    table.lake.rest.post(f"{ROUTE}/events", {"requirements": [], "updates": updates})


def compact(table, into=1):
    """Asks the server for the count, since Spark refuses a table with these types."""
    message = table.lake.maintain()["compaction"]["message"]
    assert "compacted" in message, message
    shown = table.lake.server.cli_json("table", "show", table.lake.full_name())
    assert "left alone" not in message
    assert (shown["data_files"], shown["delete_files"]) == (into, 0), message


def typed_fields():
    return [field(number, name, kind) for number, (name, (kind, *_)) in enumerate(COLUMNS.items(), start=2)]


def typed_rows():
    rows = [{"id": index} | {name: each[index] for name, each in COLUMNS.items()} for index in (1, 2, 3)]
    return [*rows, {"id": 4} | dict.fromkeys(COLUMNS)]


@pytest.mark.parametrize("file_format", FORMATS)
def test_values_are_copied_exactly(table, java, file_format):
    tokens = {"type": "list", "element-id": 21, "element": "uuid", "element-required": False}
    create(table, *typed_fields(), field(20, "tokens", tokens))
    rows = [row | {"tokens": [row["token"], None]} for row in typed_rows()]
    java.append(rows[:2], file_format)
    java.append(rows[2:], file_format)
    assert java.read() == rows

    compact(table)
    assert java.read() == rows
    for row in rows[:3]:
        for column in ("clock", "wall", "instant"):
            assert java.read(column, equal_to=row[column]) == [row], "a bound hides the row"


@pytest.mark.parametrize("file_format", FORMATS)
def test_each_type_is_an_equality_key(table, java, file_format):
    create(table, *typed_fields())
    kept, _, deleted, _ = typed_rows()
    java.append([kept, *(kept | {"id": 9, name: deleted[name]} for name in COLUMNS)], file_format)
    for name in COLUMNS:
        java.delete([deleted], key=[name], file_format=file_format)
    assert java.read() == [kept]
    compact(table)
    assert java.read() == [kept]


@pytest.mark.parametrize(
    "transforms",
    [
        [("token", "identity"), ("clock", "identity"), ("instant", "identity")],
        [("token", "bucket[4]"), ("code", "bucket[4]"), ("wall", "hour")],
    ],
    ids=["identities", "transforms"],
)
def test_each_type_is_a_partition_value(table, java, transforms):
    ids = {each["name"]: each["id"] for each in typed_fields()}
    spec = [
        {"source-id": ids[name], "field-id": number, "name": f"by_{name}", "transform": transform}
        for number, (name, transform) in enumerate(transforms, start=1000)
    ]
    create(table, *typed_fields(), **{"partition-spec": {"spec-id": 0, "fields": spec}})
    rows = typed_rows()
    java.append(rows)
    java.append(rows)
    before = java.read()
    assert len(before) == 8

    compact(table, into=4)
    assert java.read() == before
    assert java.read("wall", equal_to=rows[1]["wall"]) == before[2:4]


@pytest.mark.parametrize("file_format", FORMATS)
def test_old_rows_take_initial_defaults_and_stored_nulls_stay(table, java, file_format):
    create(table, field(2, "point", struct(field(3, "x", "int"))))
    java.append([{"id": 1, "point": {"x": 1}}, {"id": 2}], file_format)
    replace_schema(
        table,
        field(2, "point", struct(field(3, "x", "int"), field(4, "y", "int", **{"initial-default": 5}))),
        field(5, "needed", "int", required=True, **{"initial-default": 1, "write-default": 2}),
        *(
            field(number, name, kind, **{"initial-default": value})
            for number, (name, (kind, value)) in enumerate(DEFAULTS.items(), start=6)
        ),
    )
    stored = {"id": 3, "point": {"x": 3, "y": None}, "needed": 3} | dict.fromkeys(DEFAULTS)
    java.append([stored], file_format)

    compact(table)
    defaults = {"needed": 1} | {name: value for name, (_, value) in DEFAULTS.items()}
    expected = [{"id": 1, "point": {"x": 1, "y": 5}} | defaults, {"id": 2, "point": None} | defaults, stored]
    assert java.read() == expected
    assert java.read("small", equal_to=-7) == expected[:2]
    assert table.duckdb("SELECT small, needed FROM {t} ORDER BY id") == [(-7, 1), (-7, 1), (None, 3)]
    as_text = "SELECT token::VARCHAR, lower(hex(code)), clock::VARCHAR, nanos::VARCHAR FROM {t} WHERE id = 1"
    assert table.duckdb(as_text) == [
        (defaults["token"], defaults["code"], defaults["clock"], defaults["nanos"].replace("T", " "))
    ]
