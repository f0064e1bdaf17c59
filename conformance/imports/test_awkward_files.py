"""Files that cannot go in as they are: what is said about them, and that nothing is lost unsaid."""

from datetime import date, datetime

import pyarrow as pa
from pyiceberg.schema import Schema
from pyiceberg.types import DateType, IntegerType, LongType, NestedField

from imports.landing import counts, parquet

# In Thrift's compact encoding: version 1, and the start of the schema's list of elements.
FOOTER_START = b"\x15\x02\x19\xfc"


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def with_footer(footer):
    return b"PAR1" + footer + len(footer).to_bytes(4, "little") + b"PAR1"


def nested(levels, children=b"\x15\x02"):
    """Optional groups named `g`, each with one child."""
    group = b"\x35\x02\x18\x01g" + children + b"\x00"
    leaf = b"\x15\x02\x25\x02\x18\x01x\x00"
    return with_footer(FOOTER_START + varint(levels + 1) + group * levels + leaf + b"\x00")


def reasons(landing):
    listed = landing.server.cli_json("import", "--rejected", landing.name)
    return {item["path"].removeprefix(landing.url): item["reason"] for item in listed}


def test_a_footer_that_would_exhaust_the_parser_is_rejected(landing):
    landing.put("sound", parquet([1]))
    landing.put("deep", nested(60_000))
    landing.put("deep-under-another-type", nested(60_000, children=b"\x13\x02"))
    landing.put("long", with_footer(FOOTER_START + varint(2**31 - 1)))
    assert counts(landing.run()) == {"imported": 1, "rejected": 3}
    found = reasons(landing)
    assert "96 levels" in found.pop("deep")
    assert set(found.values()) == {"the Parquet footer is damaged"}


def test_ordinary_files_that_need_a_rewrite_are_told_the_flag(landing):
    moment = datetime(2024, 1, 2, 3, 4, 5)
    for name, column in [
        ("1", {"seen": pa.array([moment], pa.timestamp("ms"))}),
        ("2", {"seen": pa.array([moment], pa.timestamp("ns"))}),
        ("3", {"kind": pa.array(["a"]).dictionary_encode()}),
    ]:
        landing.put(name, parquet([int(name)], **column))
    assert counts(landing.run()) == {"rejected": 3}
    assert all("--rewrite-rejected" in reason for reason in reasons(landing).values())
    assert counts(landing.summary("--retry", landing.name, "--rewrite-rejected")) == {"rewritten": 3}
    rows = [(row["seen"], row["kind"]) for row in landing.rows()]
    assert rows == [(moment, None), (moment, None), (None, "a")]


def test_a_rewrite_names_each_column_that_it_leaves_out(landing):
    landing.put("narrow", parquet([1], place=[{"city": "a"}]))
    landing.run()
    landing.put("wide", parquet([2], place=[{"city": "b", "zip": 1}], **{"place.city": ["c"]}))
    landing.run()
    assert reasons(landing)["wide"].endswith("the table lacks: place.zip, place.city")
    summary = landing.run("--rewrite-rejected")
    assert summary["ignored_columns"] == ["place.city", "place.zip"]
    assert landing.states() == {"narrow": "imported", "wide": "partly_imported"}


def test_the_paths_of_text_files_type_and_partition_a_new_table(landing):
    landing.put("day=2024-02-29/n=1/a.csv", b"id,kind\n1,a\n")
    landing.put("day=2024-03-01/n=__HIVE_DEFAULT_PARTITION__/b.json", b'{"id": 2, "kind": "b"}\n')
    assert counts(landing.run()) == {"imported": 2}
    assert [field.name for field in landing.table().spec().fields] == ["day", "n"]
    assert landing.rows() == [
        {"id": 1, "kind": "a", "day": date(2024, 2, 29), "n": 1},
        {"id": 2, "kind": "b", "day": date(2024, 3, 1), "n": None},
    ]


def test_a_path_fills_only_what_a_text_file_lacks_and_changes_no_column(landing, lake):
    day = NestedField(2, "day", DateType(), required=True)
    lake.create_table(
        schema=Schema(NestedField(1, "id", LongType()), day, NestedField(3, "n", IntegerType()))
    )
    before = landing.table().schema()
    landing.put("Day=2024-02-29/n=1/lacks.csv", b"id\n1\n")
    landing.put("Day=2024-02-29/n=1/holds.csv", b"id,n\n2,7\n")
    landing.put("Day=soon/n=1/wrong.csv", b"id\n3\n")
    assert counts(landing.run()) == {"imported": 2, "rejected": 1}
    assert landing.rejected() == {"Day=soon/n=1/wrong.csv": "schema"}
    assert landing.table().schema() == before
    assert landing.rows() == [
        {"id": n, "day": date(2024, 2, 29), "n": value} for n, value in [(1, 1), (2, 7)]
    ]


def test_a_new_table_takes_members_and_types_from_the_files_that_have_them(landing):
    for n in (1, 2):
        landing.put(f"{n}", parquet([n], price=[None], place=[{"city": "a"}]))
    landing.put("3", parquet([3], price=[1.5], place=[{"city": "b", "zip": 7}]))
    summary = landing.run("--rewrite-rejected")
    assert (counts(summary), summary["ignored_columns"]) == ({"imported": 1, "rewritten": 2}, [])
    early = {"price": None, "place": {"city": "a", "zip": None}}
    late = {"id": 3, "price": 1.5, "place": {"city": "b", "zip": 7}}
    assert landing.rows() == [{"id": 1} | early, {"id": 2} | early, late]
