"""TPC-H's 22 queries in DuckDB: through the catalog, and on copies of the same files on local disk."""

import math
import os
import subprocess
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import duckdb
import pyarrow.parquet as pq
from pyiceberg.table import Table

from bench.command import ONLY_ON_COMMAND, scratch_folder, temporary_server
from bench.errors import BenchError
from bench.options import Options
from bench.reading import LIMIT, OURS, Reading
from bench.tables.local_copy import copy_out, local_duckdb
from harness.duck import duckdb_on_catalog, load_extension
from harness.tools import program
from harness.warehouse import NAMESPACE, Warehouse

PASSES = ("new connection", "second pass")
Rows = list[tuple[Any, ...]]


@dataclass(frozen=True)
class Side:
    title: str
    connect: Callable[[], duckdb.DuckDBPyConnection]
    # What stands after FROM for each table.
    sources: dict[str, str]


def measure(options: Options) -> Iterator[Reading]:
    with local_duckdb() as duck:
        load_extension(duck, "tpch")
        queries = dict(duck.execute("SELECT query_nr, query FROM tpch_queries()").fetchall())
    with temporary_server(options.dir, ONLY_ON_COMMAND) as server, scratch_folder(options.dir) as folder:
        lake = Warehouse(server)
        sides = _sides(lake, _fill(lake, options), folder)
        os.sync()
        expected: dict[int, Rows] = {}
        for side in options.interleaved(sides):
            with side.connect() as duck:
                duck.execute("SET enable_progress_bar = false")
                for name, source in side.sources.items():
                    duck.execute(f"CREATE VIEW {name} AS FROM {source}")
                for which in PASSES:
                    began = time.perf_counter()
                    answers = {number: duck.execute(query).fetchall() for number, query in queries.items()}
                    seconds = time.perf_counter() - began
                    expected = expected or answers
                    _require_same(side, answers, expected)
                    yield Reading(
                        f"TPC-H at scale factor {options.scale:g}, {which}", side.title, "s", seconds
                    )


def _fill(lake: Warehouse, options: Options) -> dict[str, Table]:
    """PyIceberg writes the files, with its default settings."""
    tables = {}
    with scratch_folder(options.dir) as folder:
        flags = ["--quiet", f"--scale-factor={options.scale}", f"--output-dir={folder}"]
        subprocess.run([program("tpchgen-cli"), "parquet", *flags], check=True)
        for file in folder.iterdir():
            rows = pq.read_table(file)
            tables[file.stem] = lake.create_table(file.stem, rows.schema)
            tables[file.stem].append(rows)
    return tables


def _sides(lake: Warehouse, tables: dict[str, Table], folder: Path) -> list[Side]:
    served, iceberg, parquet = {}, {}, {}
    for name, table in tables.items():
        copy_out(lake.s3, table.location(), folder / name)
        version = Path(table.metadata_location).name.removesuffix(".metadata.json")
        served[name] = f"lake.{NAMESPACE}.{name}"
        iceberg[name] = f"iceberg_scan('{folder / name}', version = '{version}', allow_moved_paths = true)"
        parquet[name] = f"read_parquet('{folder / name}/data/*.parquet')"
    return [
        Side(OURS, partial(duckdb_on_catalog, lake.server, lake.name), served),
        Side("Local disk", local_duckdb, iceberg),
        Side(f"{LIMIT}: local Parquet, no Iceberg", local_duckdb, parquet),
    ]


def _require_same(side: Side, answers: dict[int, Rows], expected: dict[int, Rows]) -> None:
    def agree(ours: Any, theirs: Any) -> bool:
        # The last digits of a floating-point sum depend on the order of its terms.
        return math.isclose(ours, theirs) if type(ours) is type(theirs) is float else bool(ours == theirs)

    if not any(expected.values()):
        raise BenchError("no query found a row")
    for number, rows in answers.items():
        ours, theirs = ([value for row in each for value in row] for each in (rows, expected[number]))
        if len(ours) != len(theirs) or not all(map(agree, ours, theirs)):
            raise BenchError(
                f"{side.title} answered query {number} with {rows[:3]}, not {expected[number][:3]}"
            )
