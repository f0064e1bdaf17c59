"""Looks at a table from outside: its files through PyIceberg, and its rows through DuckDB."""

import time
from dataclasses import dataclass
from statistics import median
from typing import Any

from pyiceberg.manifest import DataFileContent

from compaction_bench.recipe import BUCKET, NAMESPACE, SORT_COLUMNS
from harness.catalog import pyiceberg_catalog
from harness.duck import duckdb_on_catalog
from harness.server import Server

QUERY_RUNS = 3
TPCH_Q6 = """
    SELECT sum(l_extendedprice * l_discount) FROM {table}
    WHERE l_shipdate >= DATE '1994-01-01' AND l_shipdate < DATE '1995-01-01'
        AND l_discount BETWEEN 0.05 AND 0.07 AND l_quantity < 24"""
CONTENT = "SELECT count(*), sum(hash(whole)) FROM {table} AS whole"
SORT_KEY = f"({', '.join(SORT_COLUMNS)})"
ROWS_OUT_OF_ORDER = f"""
    SELECT count(*) FROM (
        SELECT filename = lag(filename) OVER () AND {SORT_KEY} < lag({SORT_KEY}) OVER () AS falls
        FROM {{table}})
    WHERE falls"""


@dataclass(frozen=True)
class Content:
    rows: int
    checksum: int
    query_answer: Any


@dataclass(frozen=True)
class Layout:
    data_files: int
    delete_files: int
    size: int


@dataclass(frozen=True)
class State:
    content: Content
    layout: Layout
    query_seconds: float


def inspect(server: Server, name: str) -> State:
    rows, checksum = checksum_of(server, name)
    runs = [_timed(server, name, TPCH_Q6) for _ in range(QUERY_RUNS)]
    content = Content(rows, checksum, query_answer=runs[0][0])
    return State(content, layout_of(server, name), median(seconds for _, seconds in runs))


def checksum_of(server: Server, name: str) -> tuple[int, int]:
    """The number of rows, and the sum of their hashes."""
    (rows, checksum), _ = _timed(server, name, CONTENT)
    return rows, checksum


def is_sorted(server: Server, name: str) -> bool:
    (out_of_order,), _ = _timed(server, name, ROWS_OUT_OF_ORDER)
    return bool(out_of_order == 0)


def layout_of(server: Server, name: str) -> Layout:
    table = pyiceberg_catalog(server, BUCKET).load_table((NAMESPACE, name))
    snapshot = table.current_snapshot()
    manifests = snapshot.manifests(table.io) if snapshot else []
    files = [entry.data_file for manifest in manifests for entry in manifest.fetch_manifest_entry(table.io)]
    data_files = sum(file.content == DataFileContent.DATA for file in files)
    return Layout(data_files, len(files) - data_files, sum(file.file_size_in_bytes for file in files))


def _timed(server: Server, name: str, query: str) -> tuple[tuple[Any, ...], float]:
    """On a new connection, so that DuckDB has nothing cached."""
    with duckdb_on_catalog(server, BUCKET) as duck:
        duck.execute("SET enable_progress_bar = false")
        started = time.perf_counter()
        [row] = duck.execute(query.format(table=f"lake.{NAMESPACE}.{name}")).fetchall()
        return row, time.perf_counter() - started
