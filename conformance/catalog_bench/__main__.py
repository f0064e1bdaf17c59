"""Measures append commits and table loads on loopback. Build Nunatak first: cargo build --release."""

import argparse
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from bench.errors import BenchError
from bench.options import positive
from bench.report import describe_hardware
from catalog_bench.report import markdown
from catalog_bench.workloads import WORKLOADS, Counts, Outcome
from harness.environment import isolate_this_process
from harness.server import Server
from harness.tools import TOOLS
from harness.warehouse import Warehouse


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="scripts/bench-catalog",
        description=__doc__,
        epilog="Example: scripts/bench-catalog --workloads commits --window 200 --history 2000",
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    add("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS), help="what to measure")
    add("--writers", type=positive, default=32, help="connections that commit at once")
    add("--window", type=positive, default=1000, help="commits in the first and in the last measurement")
    add("--history", type=positive, default=10_000, help="commits before the last measurement")
    add("--tables", type=positive, default=10_000, help="tables to load from")
    add("--loads", type=positive, default=10_000, help="loads to time")
    add("--readers", type=positive, default=1, help="connections that load at once")
    add("--dir", type=Path, default=TOOLS / "bench", help="a folder on the disk to measure")
    options = parser.parse_args()
    if options.history < options.window:
        parser.error("--history must be at least --window")
    return options


def measure(workload: str, counts: Counts, folder: Path) -> Outcome:
    with TemporaryDirectory(dir=folder) as root, Server(Path(root)) as server:
        try:
            return WORKLOADS[workload](Warehouse(server), counts)
        except BenchError as error:
            raise BenchError(f"{error}\nThe server's log ends:\n{server.log_text()[-2000:]}") from error


def main() -> None:
    options = parse_arguments()
    counts = Counts(
        options.writers, options.window, options.history, options.tables, options.loads, options.readers
    )
    isolate_this_process()
    options.dir.mkdir(parents=True, exist_ok=True)
    outcomes = [measure(workload, counts, options.dir) for workload in options.workloads]
    print(markdown(outcomes, describe_hardware(options.dir)))


if __name__ == "__main__":
    try:
        main()
    except (BenchError, FileNotFoundError) as error:
        sys.exit(f"bench-catalog: {error}")
