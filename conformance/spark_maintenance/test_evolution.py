"""Files that were written under an earlier schema or partition spec."""

import pytest

from spark_maintenance.judging import compact, compact_and_compare
from spark_maintenance.table import DATA, EQUALITY_DELETES, MERGE_ON_READ

FORMATS = ["parquet", "orc", "avro"]


@pytest.mark.parametrize("file_format", FORMATS)
def test_columns_are_matched_by_id_and_widened(table, file_format):
    table.create(
        "id int, a string, b string, again string, ratio float, price decimal(9, 2)",
        {"write.format.default": file_format},
    )
    table.insert("VALUES (1, 'was a', 'was b', 'dropped', 0.1, -1234567.89)")
    table.alter(
        "RENAME COLUMN a TO swap",
        "RENAME COLUMN b TO a",
        "RENAME COLUMN swap TO b",
        "DROP COLUMN again",
        "ADD COLUMN again string",
        "ALTER COLUMN id TYPE bigint",
        "ALTER COLUMN ratio TYPE double",
        "ALTER COLUMN price TYPE decimal(30, 2)",
        "ALTER COLUMN price FIRST",
    )
    table.insert(f"VALUES ({'9' * 28}.99, 5000000000, 'b', 'a', 0.1, 'added')")
    compact_and_compare(table, duckdb_reads_input=file_format == "parquet")
    assert table.sql("SELECT a, b, again FROM {t} WHERE id = 1 AND price < 0") == [("was b", "was a", None)]


@pytest.mark.parametrize("file_format", FORMATS)
def test_nested_fields_evolve(table, file_format):
    table.create(
        """id bigint, point struct<x: int, y: string, z: string>, path array<struct<step: int, old: string>>,
        named map<string, struct<size: float>>, counts array<int>""",
        {"write.format.default": file_format},
    )
    table.insert("""
        VALUES (1, struct(1, 'y', 'dropped'), array(struct(1, 'old'), NULL), map('k', struct(0.5)), array(1)),
            (2, NULL, NULL, map('k', NULL), array())""")
    table.alter(
        "RENAME COLUMN point.y TO label",
        "DROP COLUMN point.z",
        "ADD COLUMN point.z string",
        "ALTER COLUMN point.x TYPE bigint",
        "ALTER COLUMN point.label FIRST",
        "DROP COLUMN path.element.old",
        "ADD COLUMN path.element.extra array<string>",
        "ALTER COLUMN named.value.size TYPE double",
        "ADD COLUMN named.value.unit string",
        "ALTER COLUMN counts.element TYPE bigint",
        "ADD COLUMN later struct<deep: map<int, string>>",
    )
    table.insert("""
        VALUES (3, struct('l', 5000000000, 'z'), array(struct(2, array('e'))), map('m', struct(0.1, 'kg')),
            array(5000000000), struct(map(1, 'one')))""")
    compact_and_compare(table, duckdb_reads_input=file_format == "parquet")
    assert table.ids("point.label = 'y' AND point.x = 1 AND point.z IS NULL") == [1]


def insert_events(table, start, stop):
    table.insert(f"""
        SELECT id, nullif(concat('kind ', id % 3), 'kind 2'),
            timestamp '1969-12-31 18:00:00' + make_interval(0, 0, 0, 0, int(id))
        FROM range({start}, {stop})""")


def create_events(table, partitioned_by, properties=MERGE_ON_READ):
    table.create("id bigint NOT NULL, kind string, at timestamp", properties, partitioned_by)
    insert_events(table, 0, 6)
    insert_events(table, 6, 12)


@pytest.mark.parametrize(
    ("old", "changes", "partitions", "in_its_partition"),
    [
        ("", ["ADD PARTITION FIELD kind"], 3, "_partition.kind <=> kind"),
        (
            "kind",
            [
                "REPLACE PARTITION FIELD kind WITH bucket(2, id) AS half",
                "ADD PARTITION FIELD days(at) AS day",
            ],
            4,
            "_partition.half = system.bucket(2, id) AND _partition.day = date(at)",
        ),
        ("truncate(4, id)", ["DROP PARTITION FIELD truncate(4, id)"], 1, "_partition.id_trunc IS NULL"),
    ],
    ids=["first spec", "other spec", "no spec"],
)
def test_small_files_move_into_the_current_spec(table, old, changes, partitions, in_its_partition):
    create_events(table, old)
    table.sql("DELETE FROM {t} WHERE id % 6 = 1")
    table.alter(*changes)
    insert_events(table, 0, 12)

    files = compact_and_compare(table, into=partitions)
    assert {file.spec_id for file in files} == {table.metadata()["default-spec-id"]}
    assert len(table.ids(in_its_partition)) == 22
    assert table.ids("kind = 'kind 0' AND at < '1970-01-01'") == [0, 0, 3, 3]


def test_files_of_a_spec_whose_source_column_is_gone(table):
    """DuckDB is no judge here: such a spec makes it abort the process."""
    create_events(table, "kind")
    table.alter("DROP PARTITION FIELD kind", "DROP COLUMN kind")
    table.insert("VALUES (12, timestamp '2026-01-01')")
    before = table.spark_text()
    table.lake.maintain()

    assert table.spark_text() == before
    assert table.ids() == list(range(13))
    assert table.lake.server.cli_json("table", "show", table.lake.full_name())["data_files"] == 1


def test_a_table_with_identifier_fields_keeps_each_file_in_its_spec(table):
    """An upserting writer that still has the old spec sends its deletes to the old partitions."""
    create_events(table, "truncate(100, id)")
    table.alter("SET IDENTIFIER FIELDS id", "ADD PARTITION FIELD kind")
    [file] = compact_and_compare(table)
    assert file.spec_id == 0 != table.metadata()["default-spec-id"]


def test_a_table_with_equality_deletes_keeps_each_file_in_its_spec(table, java):
    create_events(table, "truncate(100, id)")
    java.delete([{"id": 3}], key=["id"])
    table.alter("ADD PARTITION FIELD kind")
    assert [file.content for file in table.files()].count(EQUALITY_DELETES) == 1
    [file] = compact(table)
    assert (file.content, file.spec_id) == (DATA, 0)
    assert table.ids() == [0, 1, 2, *range(4, 12)]
