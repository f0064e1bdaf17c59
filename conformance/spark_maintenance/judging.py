"""Runs `nunatak table maintain`, and checks that it replaced every file and changed no row."""

import pytest

from spark_maintenance.table import DATA, File, SparkTable


def compact(table: SparkTable, *, into: int = 1) -> list[File]:
    """Every file must give way to `into` new Parquet data files, which are returned."""
    before = {file.path for file in table.files()}
    message = table.lake.maintain()["compaction"]["message"]
    after = table.files()
    if "left alone" in message or before & {file.path for file in after}:
        pytest.fail(f"not every file was rewritten: {message}\n{after}")
    assert [(file.content, file.format) for file in after] == [(DATA, "PARQUET")] * into, message

    shown = table.lake.server.cli_json("table", "show", table.lake.full_name())
    records = sum(file.records for file in after)
    assert (shown["data_files"], shown["delete_files"], shown["records"]) == (into, 0, records), shown
    return after


def compact_and_compare(table: SparkTable, *, into: int = 1, duckdb_reads_input: bool = True) -> list[File]:
    """Where DuckDB cannot read the input, it compares the output with Spark's Parquet copy of the input."""
    by_spark = table.spark_text()
    assert by_spark
    if duckdb_reads_input:
        by_duckdb = table.duckdb_text()
    else:
        table.sql("CREATE OR REPLACE TABLE sales.twin AS SELECT /*+ COALESCE(1) */ * FROM {t}")
        by_duckdb = table.duckdb_text("twin")

    files = compact(table, into=into)
    assert table.spark_text() == by_spark
    assert table.duckdb_text() == by_duckdb
    assert sum(file.records for file in files) == len(by_spark) == len(by_duckdb)
    return files
