"""Compaction beside Spark's rewrite_data_files, and beside DuckDB copying the same files into one."""

import os
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from pyspark.sql import SparkSession

from bench.command import scratch_folder
from bench.options import Options
from bench.reading import OURS, Reading
from bench.tables.local_copy import copy_out, local_duckdb
from bench.tables.small_files import TARGET_MIB, SmallFiles
from compaction_bench.contestants import compact_with_nunatak, compact_with_spark, spark_on_all_cores
from compaction_bench.inspection import CONTENT
from compaction_bench.lineitem import ZSTD_LEVEL
from compaction_bench.recipe import BUCKET, FOR_NUNATAK, FOR_SPARK, NAMESPACE
from harness.catalog import pyiceberg_catalog

SPARK, DUCKDB = "Spark", "DuckDB on local disk"
SPARK_MEMORY = "8g"


def measure(options: Options) -> Iterator[Reading]:
    with ExitStack() as running:
        spark = None
        if options.spark_rounds:
            spark = running.enter_context(spark_on_all_cores(options.dir, SPARK_MEMORY))
        for case in options.cases:
            with scratch_folder(options.dir) as folder:
                yield from _rounds(SmallFiles(case, options), spark, folder, options)


def _rounds(
    table: SmallFiles, spark: SparkSession | None, folder: Path, options: Options
) -> Iterator[Reading]:
    # A work is judged by its best peer, so each peer has one of its own.
    works = {SPARK: f"Compaction of {table.title}"}
    if table.case == "plain":
        works[DUCKDB] = f"Compaction of {table.title}, beside a copy"
        with table.untouched() as server:
            location = pyiceberg_catalog(server, BUCKET).load_table((NAMESPACE, FOR_NUNATAK)).location()
            copy_out(server.client("s3"), location, folder)

    spark_rounds = options.spark_rounds
    for contestant in options.interleaved([OURS, *works]):
        if contestant == OURS:
            with table.untouched() as server:
                effort = compact_with_nunatak(server, TARGET_MIB)
                table.require_compacted(server)
            for work in works.values():
                yield Reading(work, OURS, "s", effort.seconds, peak_mib=effort.peak_memory_mib)
        elif contestant == DUCKDB:
            yield Reading(works[DUCKDB], DUCKDB, "s", _copy_with_duckdb(table, folder))
        elif spark and spark_rounds:
            spark_rounds -= 1
            with table.untouched(FOR_SPARK) as server:
                effort = compact_with_spark(spark, server, TARGET_MIB, sort=table.case == "sorted")
                table.require_compacted(server, FOR_SPARK)
            yield Reading(works[SPARK], SPARK, "s", effort.seconds)


def _copy_with_duckdb(table: SmallFiles, folder: Path) -> float:
    """Its best case: no server, no manifests and no commit, and the rows in any order."""
    output = folder / "copy.parquet"
    os.sync()
    with local_duckdb() as duck:
        duck.execute("SET preserve_insertion_order = false")
        began = time.perf_counter()
        duck.execute(f"""
            COPY (FROM read_parquet('{folder}/data/*.parquet')) TO '{output}'
            (FORMAT parquet, COMPRESSION zstd, COMPRESSION_LEVEL {ZSTD_LEVEL})""")
        with output.open("rb") as file:
            os.fsync(file.fileno())
        seconds = time.perf_counter() - began
        [checksum] = duck.execute(CONTENT.format(table=f"read_parquet('{output}')")).fetchall()
    table.require_same_rows("DuckDB's copy", checksum)
    output.unlink()
    return seconds
