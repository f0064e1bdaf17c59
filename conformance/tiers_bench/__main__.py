"""Measures the storage tiers on loopback, and prints Markdown. Build it first: cargo build --release."""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path

from bench.command import parser_for, run, scratch_folder
from bench.options import positive
from bench.report import describe_hardware
from tiers_bench import aging, hot_gets, ranges, year

SCRIPT = "bench-tiers"
PARTS: dict[str, Callable[[Path, argparse.Namespace], str]] = {
    "aging": lambda folder, given: aging.measure(
        folder, sorted(given.objects), given.due, given.aging_rounds
    ),
    "ranges": lambda folder, _: ranges.measure(folder),
    "gets": lambda folder, given: hot_gets.measure(
        folder, given.get_rounds, given.seconds, given.backlog_mib
    ),
    "year": lambda folder, given: year.measure(folder, given.days, given.day_ms, given.file_mib),
}


def parse_arguments() -> argparse.Namespace:
    parser = parser_for(SCRIPT, __doc__, "--parts aging ranges --objects 10000 100000")
    add = parser.add_argument
    add("--parts", nargs="+", choices=PARTS, default=list(PARTS), help="what to measure")
    add = parser.add_argument_group("aging: the cost of a pass").add_argument
    add("--objects", nargs="+", type=positive, default=[100_000, 1_000_000], help="objects that are not due")
    add("--due", type=positive, default=500, help="objects that are due; ten times as many are measured too")
    add("--aging-rounds", type=positive, default=3, help="passes of each kind")
    add = parser.add_argument_group("gets: hot GETs with and without moves").add_argument
    add("--get-rounds", type=positive, default=6, help="pairs of rounds")
    add("--seconds", type=positive, default=3, help="length of a round")
    add("--backlog-mib", type=positive, default=384, help="what waits to be moved; it must outlast a round")
    add = parser.add_argument_group("year: the cost of an access pattern").add_argument
    add("--days", type=positive, default=365, help="days to replay")
    add("--day-ms", type=positive, default=400, help="length of a day")
    add("--file-mib", type=positive, default=128, help="the size of file that each object stands for")
    return parser.parse_args()


def main(options: argparse.Namespace) -> None:
    for part in options.parts:
        print(f"measuring {part}", file=sys.stderr)
        with scratch_folder(options.dir) as folder:
            print(PARTS[part](folder, options), end="\n\n", flush=True)
    print(f"Hardware, shared by the clients and the servers: {describe_hardware(options.dir)}.")


if __name__ == "__main__":
    run(SCRIPT, parse_arguments(), main)
