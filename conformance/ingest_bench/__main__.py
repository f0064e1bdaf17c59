"""Measures `nunatak import` and `nunatak ingest`. Build Nunatak first: cargo build --release."""

import argparse
from collections.abc import Callable

from bench.command import ONLY_ON_COMMAND, parser_for, run, temporary_server
from bench.options import positive
from bench.report import describe_hardware
from ingest_bench import csv_load, imports, large_load, upserts
from ingest_bench.lake import Lake

SCRIPT = "bench-ingest"
PARTS: dict[str, Callable[[Lake, argparse.Namespace], str]] = {
    "import": lambda lake, given: imports.measure(lake, given.files, given.file_kb),
    "csv": lambda lake, given: csv_load.measure(lake, given.scale, given.rounds),
    "large": lambda lake, given: large_load.measure(lake, given.large_gb),
    "upsert": lambda lake, given: upserts.measure(lake, given.table_rows, given.upserts, given.rounds),
}


def parse_arguments() -> argparse.Namespace:
    parser = parser_for(SCRIPT, __doc__, "--parts csv upsert --scale 0.1 --table-rows 1000000")
    add = parser.add_argument
    add("--parts", nargs="+", choices=PARTS, default=list(PARTS), help="what to measure")
    add("--files", type=positive, default=10_000, help="import: the number of small files")
    add("--file-kb", type=positive, nargs="+", default=[10, 10**5, 10**6], help="import: single files' sizes")
    add("--scale", type=float, default=1, help="csv: the TPC-H scale factor")
    add("--large-gb", type=float, default=10, help="large: the size of the stream")
    add("--table-rows", type=positive, nargs="+", default=[10**6, 10**8], help="upsert: the tables' sizes")
    add("--upserts", type=positive, default=1000, help="upsert: records in each load")
    add("--rounds", type=positive, default=3, help="csv and upsert: times to repeat each load")
    options = parser.parse_args()
    if not (options.scale > 0 and options.large_gb > 0):
        parser.error("--scale and --large-gb must be above 0")
    if options.upserts > min(options.table_rows):
        parser.error("--upserts must not exceed --table-rows")
    return options


def run_part(part: str, options: argparse.Namespace) -> str:
    """On a server of its own, whose data is deleted before the next part."""
    with temporary_server(options.dir, ONLY_ON_COMMAND) as server:
        return PARTS[part](Lake(server), options)


def main(options: argparse.Namespace) -> None:
    print(f"Hardware, shared by the server and its clients: {describe_hardware(options.dir)}.", flush=True)
    for part in options.parts:
        print(f"\n{run_part(part, options)}", flush=True)


if __name__ == "__main__":
    run(SCRIPT, parse_arguments(), main)
