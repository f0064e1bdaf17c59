"""Measures append commits and table loads on loopback. Build Nunatak first: cargo build --release."""

import argparse
from pathlib import Path

from bench.command import parser_for, run, temporary_server
from bench.options import positive
from bench.report import describe_hardware
from catalog_bench.report import markdown
from catalog_bench.workloads import WORKLOADS, Counts, Outcome
from harness.warehouse import Warehouse

SCRIPT = "bench-catalog"


def parse_arguments() -> argparse.Namespace:
    parser = parser_for(SCRIPT, __doc__, "--workloads commits --window 200 --history 2000")
    add = parser.add_argument
    add("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS), help="what to measure")
    add("--writers", type=positive, default=32, help="connections that commit at once")
    add("--window", type=positive, default=1000, help="commits in the first and in the last measurement")
    add("--history", type=positive, default=10_000, help="commits before the last measurement")
    add("--tables", type=positive, default=10_000, help="tables to load from")
    add("--loads", type=positive, default=10_000, help="loads to time")
    add("--readers", type=positive, default=1, help="connections that load at once")
    options = parser.parse_args()
    if options.history < options.window:
        parser.error("--history must be at least --window")
    return options


def measure(workload: str, counts: Counts, folder: Path) -> Outcome:
    with temporary_server(folder) as server:
        return WORKLOADS[workload](Warehouse(server), counts)


def main(options: argparse.Namespace) -> None:
    counts = Counts(
        options.writers, options.window, options.history, options.tables, options.loads, options.readers
    )
    outcomes = [measure(workload, counts, options.dir) for workload in options.workloads]
    print(markdown(outcomes, describe_hardware(options.dir)))


if __name__ == "__main__":
    run(SCRIPT, parse_arguments(), main)
