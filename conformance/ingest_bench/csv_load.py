"""One CSV file into an Iceberg table, by `nunatak ingest` and by DuckDB."""

import time
from pathlib import Path
from statistics import median

import duckdb
import pyarrow.parquet as pq

from harness.protocols import TABLES
from ingest_bench import command, lineitem
from ingest_bench.lake import Lake
from ingest_bench.report import progress, require, section, size

CODEC, LEVEL = "zstd", 3
CONTENT = "SELECT count(*), sum(hash(whole)) FROM {rows} AS whole"


def measure(lake: Lake, scale: float, rounds: int) -> str:
    file = lineitem.generate(scale, lake.server.root)
    content = lake.query(CONTENT.format(rows=lineitem.READ_CSV), str(file))
    times: dict[str, list[float]] = {"duckdb": [], "nunatak": []}
    stored, server_mib = {}, 0.0
    for turn in range(rounds):
        for loader in sorted(times, reverse=turn % 2 == 1):
            name = f"by_{loader}_{turn}"
            _create(lake, name)
            lake.server.restart()
            if loader == "duckdb":
                seconds = _load_with_duckdb(lake, file, name)
            else:
                run = command.run(lake.server, "ingest", file, lake.full_name(name))
                seconds, server_mib = run.seconds, max(server_mib, run.server_mib)
            progress(f"csv: {loader} took {seconds:.2f} s")
            times[loader].append(seconds)
            require(f"the rows of {name}", lake.query(CONTENT.format(rows=name)), content)
            stored[loader] = _stored_bytes(lake, name)

    def row(title: str, loader: str, memory: str) -> list[str]:
        seconds = median(times[loader])
        return [
            title,
            f"{seconds:,.2f} s",
            f"{min(times[loader]):,.2f} to {max(times[loader]):,.2f} s",
            f"{size(file.stat().st_size / seconds)}/s",
            f"{median(times['duckdb']) / seconds:,.2f}",
            size(stored[loader]),
            memory,
        ]

    return section(
        "CSV",
        ["Loaded by", "Time", "Range", "Rate", "Speed-up", "Table size", "Server's peak memory"],
        [
            row(f"DuckDB {duckdb.__version__}", "duckdb", ""),
            row("Nunatak", "nunatak", f"{server_mib:,.0f} MiB"),
        ],
        f"TPC-H lineitem at scale factor {scale:g}: {content[0][0]:,} rows in {size(file.stat().st_size)}.",
        f"Each fills an empty table on this server, with the same types and {CODEC} at level {LEVEL}.",
        f"Times are the median of {rounds} interleaved rounds, each on a new server process.",
        "DuckDB's start is not counted, and it may reorder the rows.",
        "Every table had the file's row count and checksum of all rows.",
    )


def _create(lake: Lake, name: str) -> None:
    fields = [
        {"id": number, "name": column, "type": kind, "required": False}
        for number, (column, kind) in enumerate(lineitem.COLUMNS.items(), 1)
    ]
    properties = {"write.parquet.compression-codec": CODEC, "write.parquet.compression-level": str(LEVEL)}
    schema = {"type": "struct", "fields": fields}
    lake.rest.post(TABLES, {"name": name, "schema": schema, "properties": properties})


def _load_with_duckdb(lake: Lake, file: Path, name: str) -> float:
    with lake.duckdb() as connection:
        connection.execute("SET preserve_insertion_order = false")
        started = time.perf_counter()
        connection.execute(f"INSERT INTO {name} SELECT * FROM {lineitem.READ_CSV}", [str(file)])
        return time.perf_counter() - started


def _stored_bytes(lake: Lake, name: str) -> int:
    files = lake.data_files(name)
    with lake.table(name).io.new_input(files[0].file_path).open() as first:
        codec = pq.read_metadata(first).row_group(0).column(0).compression
    require(f"the codec of {name}", codec.lower(), CODEC)
    return sum(file.file_size_in_bytes for file in files)
