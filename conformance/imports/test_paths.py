"""Columns that come from a file's path, and rows that come from text."""

import gzip
from datetime import date

from harness.table_contents import data_files
from imports.landing import counts, parquet


def types(table):
    return {field.name: str(field.field_type) for field in table.schema().fields}


def test_path_columns_are_typed_by_all_their_values(landing):
    landing.put("day=2024-02-29/zip=10115/n=1/city=a%2Fb+c%20d/f", parquet([1]))
    landing.put("day=2024-03-01/zip=01067/n=-2/city=__HIVE_DEFAULT_PARTITION__/f", parquet([2]))
    landing.put("day=2024-03-01/zip=01067/n=-2/city=__HIVE_DEFAULT_PARTITION__/g", parquet([3]))
    landing.run()
    table = landing.table()
    assert types(table) == {"id": "long", "day": "date", "zip": "string", "n": "long", "city": "string"}
    assert [field.name for field in table.spec().fields] == ["day", "zip", "n", "city"]
    later = {"day": date(2024, 3, 1), "zip": "01067", "n": -2, "city": None}
    first = {"id": 1, "day": date(2024, 2, 29), "zip": "10115", "n": 1, "city": "a/b+c d"}
    assert landing.rows() == [first, {"id": 2} | later, {"id": 3} | later]
    assert len(data_files(table, row_filter="n = 1")) == 1
    landing.lake.maintain()
    assert landing.rows() == [first, {"id": 2} | later, {"id": 3} | later]


def test_one_partition_or_one_file_keeps_its_columns(landing):
    for number in (1, 2):
        landing.put(f"env=test/orders/n={number}/f", parquet([number]))
    landing.put("env=test/orders/n=x/f", parquet([3]))
    landing.run(source=f"{landing.url}env=test/orders/n=1/")
    landing.run(source=f"{landing.url}env=test/orders/n=2/f")
    assert counts(landing.run(source=f"{landing.url}env=test/orders/")) == {"skipped": 2, "rejected": 1}
    assert landing.rows() == [{"id": 1, "n": 1}, {"id": 2, "n": 2}]


def test_an_existing_table_keeps_its_spec_and_still_gets_the_paths_values(landing, lake):
    lake.create_table()
    landing.put("kind=a/other=1/f", parquet([1]))
    landing.put("kind=b/other=1/f", parquet([2]))
    summary = landing.run("--partition-by", "bucket(4, id)")
    assert (counts(summary), summary["ignored_columns"]) == ({"imported": 2}, ["other"])
    assert "keeps its own partition spec" in summary["notes"][0]
    assert landing.table().spec().is_unpartitioned()
    assert landing.rows() == [{"id": 1, "kind": "a"}, {"id": 2, "kind": "b"}]


def test_a_new_table_has_the_columns_that_later_files_added(landing):
    landing.put_each(range(2))
    landing.put("later", parquet([2], kind=["k"]))
    assert counts(landing.run()) == {"imported": 3}
    assert [row["kind"] for row in landing.rows()] == [None, None, "k"]


def test_the_source_column_costs_no_rewrite_and_outlasts_compaction(landing):
    landing.put_each(range(3))
    assert counts(landing.run("--source-column", "origin")) == {"imported": 3}
    paths = [f"{landing.url}{n}.parquet" for n in range(3)]
    expected = [{"id": n, "origin": path} for n, path in enumerate(paths)]
    assert (landing.rows(), data_files(landing.table())) == (expected, set(paths))
    landing.lake.maintain()
    [task] = landing.table().scan().plan_files()
    assert (landing.rows(), task.file.spec_id) == (expected, landing.table().spec().spec_id)


def test_csv_and_json_are_loaded_as_rows_once(landing):
    landing.put("a.csv", b"id,kind\n1,csv\n")
    landing.put("b.json.gz", gzip.compress(b'{"id": 2, "kind": "json"}\n{"id": 3, "kind": "json"}\n'))
    landing.put("c-no-ending", b'{"id": 4, "kind": "stream"}\n')
    landing.put("d.jsonl", b'{"id": 5, "kind": "cut"}\n{"id": ')
    landing.put("readme", b"Not data")
    summary = landing.run("--source-column", "origin")
    assert (counts(summary), summary["rows"]) == ({"imported": 3, "rejected": 2}, 4)
    assert counts(landing.run("--source-column", "origin")) == {"skipped": 3, "rejected": 2}
    assert set(landing.rejected()) == {"d.jsonl", "readme"}
    origins = [row["origin"].removeprefix(landing.url) for row in landing.rows()]
    assert origins == ["a.csv", "b.json.gz", "b.json.gz", "c-no-ending"]
