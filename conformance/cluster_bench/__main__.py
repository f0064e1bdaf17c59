"""Measures a cluster on loopback, and prints Markdown. Build it first: cargo build --release."""

import argparse
import sys
import time
from collections.abc import Callable

from bench.command import parser_for, run, scratch_folder
from bench.report import describe_hardware
from cluster.nodes import running_back_ends
from cluster_bench import costs, lag, rates, round_trips, sizing
from cluster_bench.ground import Ground

SCRIPT = "bench-cluster"
# The rates come last: they leave MinIO and the disk with much to tidy up.
PARTS: dict[str, Callable[[Ground, argparse.Namespace], str]] = {
    "trips": lambda ground, given: round_trips.measure(ground, given.repeats),
    "lag": lambda ground, given: lag.measure(ground, given.repeats),
    "costs": lambda ground, _: sizing.describe(costs.measure(ground)),
    "rates": lambda ground, given: rates.measure(ground, given.rounds, given.seconds),
}


def at_least_two(text: str) -> int:
    if not text.isdecimal() or int(text) < 2:
        raise argparse.ArgumentTypeError(f"{text} is not a whole number from 2 up")
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = parser_for(SCRIPT, __doc__, "--parts trips lag")
    add = parser.add_argument
    add("--parts", nargs="+", choices=PARTS, default=list(PARTS), help="what to measure")
    add("--repeats", type=at_least_two, default=20, help="operations of each kind, for trips and lag")
    add("--rounds", type=at_least_two, default=3, help="rounds of each rate")
    add("--seconds", type=float, default=1, help="length of a round")
    return parser.parse_args()


def main(options: argparse.Namespace) -> None:
    with scratch_folder(options.dir) as folder, running_back_ends(folder) as back_ends:
        for part in options.parts:
            started = time.monotonic()
            print(PARTS[part](Ground(folder, *back_ends), options), end="\n\n", flush=True)
            print(f"{part} took {time.monotonic() - started:.0f} s", file=sys.stderr)
    print(f"Hardware, shared by the clients and the servers: {describe_hardware(options.dir)}.")


if __name__ == "__main__":
    run(SCRIPT, parse_arguments(), main)
