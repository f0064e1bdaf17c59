"""Measures `nunatak import` and `nunatak ingest`. Build Nunatak first: cargo build --release."""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from bench.errors import BenchError
from bench.options import positive
from bench.report import describe_hardware
from harness.environment import isolate_this_process
from harness.server import Server
from harness.tools import TOOLS
from ingest_bench import csv_load, imports, large_load, upserts
from ingest_bench.lake import ONLY_ON_COMMAND, Lake

PARTS: dict[str, Callable[[Lake, argparse.Namespace], str]] = {
    "import": lambda lake, given: imports.measure(lake, given.files, given.file_kb),
    "csv": lambda lake, given: csv_load.measure(lake, given.scale, given.rounds),
    "large": lambda lake, given: large_load.measure(lake, given.large_gb),
    "upsert": lambda lake, given: upserts.measure(lake, given.table_rows, given.upserts, given.rounds),
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="scripts/bench-ingest",
        description=__doc__,
        epilog="A quick run: scripts/bench-ingest --parts csv upsert --scale 0.1 --table-rows 1000000",
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    add("--parts", nargs="+", choices=PARTS, default=list(PARTS), help="what to measure")
    add("--files", type=positive, default=10_000, help="import: the number of small files")
    add("--file-kb", type=positive, nargs="+", default=[10, 10**5, 10**6], help="import: single files' sizes")
    add("--scale", type=float, default=1, help="csv: the TPC-H scale factor")
    add("--large-gb", type=float, default=10, help="large: the size of the stream")
    add("--table-rows", type=positive, nargs="+", default=[10**6, 10**8], help="upsert: the tables' sizes")
    add("--upserts", type=positive, default=1000, help="upsert: records in each load")
    add("--rounds", type=positive, default=3, help="csv and upsert: times to repeat each load")
    add("--dir", type=Path, default=TOOLS / "bench", help="a folder on the disk to measure")
    options = parser.parse_args()
    if not (options.scale > 0 and options.large_gb > 0):
        parser.error("--scale and --large-gb must be above 0")
    if options.upserts > min(options.table_rows):
        parser.error("--upserts must not exceed --table-rows")
    return options


def run_part(part: str, options: argparse.Namespace) -> str:
    """On a server of its own, whose data is deleted before the next part."""
    with TemporaryDirectory(dir=options.dir) as root, Server(Path(root), config=ONLY_ON_COMMAND) as server:
        try:
            return PARTS[part](Lake(server), options)
        except BenchError as error:
            raise BenchError(f"{error}\nThe server's log ends:\n{server.log_text()[-2000:]}") from error


def main() -> None:
    options = parse_arguments()
    isolate_this_process()
    options.dir.mkdir(parents=True, exist_ok=True)
    print(f"Hardware, shared by the server and its clients: {describe_hardware(options.dir)}.", flush=True)
    for part in options.parts:
        print(f"\n{run_part(part, options)}", flush=True)


if __name__ == "__main__":
    try:
        main()
    except (BenchError, FileNotFoundError) as error:
        sys.exit(f"bench-ingest: {error}")
