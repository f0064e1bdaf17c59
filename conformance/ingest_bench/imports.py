"""Registering Parquet files where they are: many small ones, and single ones of growing size."""

import random
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

import pyarrow as pa
import pyarrow.parquet as pq
import pyiceberg
import requests

from bench.errors import BenchError
from harness.catalog import TIMEOUT
from harness.protocols import object_at
from ingest_bench import command
from ingest_bench.lake import Lake
from ingest_bench.report import progress, require, section, size
from maintenance.store import Store

SOURCES = "sources"
SMALL_ROWS = 100
SMALL = pa.schema({"id": pa.int64(), "name": pa.string(), "price": pa.float64()})
WIDE = pa.schema({f"c{number}": pa.int64() for number in range(8)})
ROW_GROUP_ROWS = 1_000_000
SINGLE_RUNS = 11
UPLOADERS = 8


def measure(lake: Lake, files: int, sizes_kb: list[int]) -> str:
    lake.s3.create_bucket(Bucket=SOURCES)
    single = section(
        "Importing one file",
        ["File", "Median", "Slowest"],
        [_single_file(lake, kilobytes) for kilobytes in dict.fromkeys(sizes_kb)],
        f"{SINGLE_RUNS} HTTP calls, each of which adds another copy of the file to an existing table.",
        "After each answer, the table had the file's rows.",
    )
    return f"{_many_files(lake, files)}\n\n{single}"


def _many_files(lake: Lake, count: int) -> str:
    progress(f"import: writing {count:,} files")
    prefix, store = f"s3://{SOURCES}/small/", Store(lake.server)
    paths = [f"{prefix}{number:07}.parquet" for number in range(count)]
    with ThreadPoolExecutor(UPLOADERS) as pool:
        list(pool.map(lambda number: store.put(paths[number], _small_file(number)), range(count)))

    lake.server.restart()
    ours = command.run(lake.server, "import", prefix, lake.full_name("by_nunatak"))
    progress(f"import: nunatak took {ours.seconds:.2f} s")
    _verify_small(lake, "by_nunatak", paths)

    lake.create_table("by_pyiceberg", SMALL)
    lake.server.restart()
    table = lake.table("by_pyiceberg")
    started = time.perf_counter()
    table.add_files(paths)
    theirs = time.perf_counter() - started
    _verify_small(lake, "by_pyiceberg", paths)

    def row(title: str, seconds: float, memory: str = "") -> list[str]:
        return [title, f"{seconds:,.2f} s", f"{count / seconds:,.0f}", f"{theirs / seconds:,.1f}", memory]

    return section(
        "Importing many files",
        ["Imported by", "Time", "Files/s", "Speed-up", "Server's peak memory"],
        [
            row(f"PyIceberg {pyiceberg.__version__} `add_files`", theirs),
            row("Nunatak", ours.seconds, f"{ours.server_mib:,.0f} MiB"),
        ],
        f"The same {count:,} Parquet files of {SMALL_ROWS} rows, one run each on a new server process.",
        "Nunatak's time includes listing the files and creating the table. PyIceberg is given both.",
        "Both tables listed each file once, and a look-up by `id` read one file and found its row.",
    )


def _small_row(key: int) -> dict[str, object]:
    return {"id": key, "name": f"item {key}", "price": key / 4}


def _small_file(number: int) -> bytes:
    rows = [_small_row(key) for key in range(number * SMALL_ROWS, (number + 1) * SMALL_ROWS)]
    file = pa.BufferOutputStream()
    pq.write_table(pa.Table.from_pylist(rows, SMALL), file)
    return bytes(file.getvalue())


def _verify_small(lake: Lake, name: str, paths: list[str]) -> None:
    listed = sorted((file.file_path, file.record_count) for file in lake.data_files(name))
    require(f"the files of {name}", listed, [(path, SMALL_ROWS) for path in paths])
    key = len(paths) * SMALL_ROWS // 2
    scan = lake.table(name).scan(f"id = {key}")
    require(f"the files that a look-up in {name} reads", len(list(scan.plan_files())), 1)
    require(f"a row of {name}", scan.to_arrow().to_pylist(), [_small_row(key)])


def _single_file(lake: Lake, kilobytes: int) -> list[str]:
    progress(f"import: one file of {size(kilobytes * 1000)}")
    name, file = f"single_{kilobytes}", lake.server.root / "single.parquet"
    rows = _write_wide(file, kilobytes * 1000)
    original, length = object_at(f"s3://{SOURCES}/originals/{name}"), file.stat().st_size
    lake.s3.upload_file(str(file), **original)
    file.unlink()
    lake.create_table(name, WIDE)

    url, times = f"{lake.server.url}/_nunatak/v1/tables/{lake.full_name(name)}/imports", []
    with requests.Session() as session:
        for copy in range(1, SINGLE_RUNS + 1):
            source = f"s3://{SOURCES}/{name}/{copy:02}.parquet"
            lake.s3.copy_object(**object_at(source), CopySource=original)
            started = time.perf_counter()
            reply = session.post(url, json={"source": source}, headers=lake.rest.headers, timeout=TIMEOUT)
            times.append((time.perf_counter() - started) * 1000)
            if reply.status_code != 200:
                raise BenchError(f"importing {source} gave {reply.status_code}: {reply.text}")
            require(
                f"the rows of {name}", sum(each.record_count for each in lake.data_files(name)), rows * copy
            )
    return [size(length), f"{median(times):,.1f} ms", f"{max(times):,.1f} ms"]


def _write_wide(file: Path, length: int) -> int:
    """Random values, stored plainly so that the rows come to about `length` bytes. Returns their number."""
    rows = max(1, length // (8 * len(WIDE)))
    group_rows = min(rows, ROW_GROUP_ROWS)
    noise = [pa.py_buffer(random.randbytes(8 * group_rows)) for _ in WIDE]
    group = pa.table(
        [pa.Array.from_buffers(pa.int64(), group_rows, [None, each]) for each in noise], schema=WIDE
    )
    with pq.ParquetWriter(file, WIDE, compression="none", use_dictionary=False) as writer:
        for start in range(0, rows, group_rows):
            writer.write_table(group.slice(0, rows - start))
    return rows
