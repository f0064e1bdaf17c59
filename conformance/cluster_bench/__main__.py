"""Measures a cluster on loopback, and prints Markdown. Build it first: cargo build --release."""

import argparse
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from bench.errors import BenchError
from bench.report import describe_hardware
from cluster_bench import lag, rates, round_trips
from harness.environment import isolate_this_process
from harness.tools import TOOLS

PARTS: dict[str, Callable[[Path, argparse.Namespace], str]] = {
    "trips": lambda folder, given: round_trips.measure(folder, given.repeats),
    "rates": lambda folder, given: rates.measure(folder, given.rounds, given.seconds),
    "lag": lambda folder, given: lag.measure(folder, given.repeats),
}


def at_least_two(text: str) -> int:
    if not text.isdecimal() or int(text) < 2:
        raise argparse.ArgumentTypeError(f"{text} is not a whole number from 2 up")
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="scripts/bench-cluster",
        description=__doc__,
        epilog="Example: scripts/bench-cluster --parts trips lag",
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    add("--parts", nargs="+", choices=PARTS, default=list(PARTS), help="what to measure")
    add("--dir", type=Path, default=TOOLS / "bench", help="a folder on the disk to measure")
    add("--repeats", type=at_least_two, default=50, help="operations of each kind, for trips and lag")
    add("--rounds", type=at_least_two, default=3, help="rounds of each rate")
    add("--seconds", type=at_least_two, default=3, help="length of a round")
    return parser.parse_args()


def main() -> None:
    options = parse_arguments()
    isolate_this_process()
    options.dir.mkdir(parents=True, exist_ok=True)
    for part in options.parts:
        print(f"measuring {part}", file=sys.stderr)
        with tempfile.TemporaryDirectory(dir=options.dir) as folder:
            print(PARTS[part](Path(folder).resolve(), options), end="\n\n", flush=True)
    print(f"Hardware, shared by the clients and the servers: {describe_hardware(options.dir)}.")


if __name__ == "__main__":
    try:
        main()
    except (BenchError, FileNotFoundError, TimeoutError) as error:
        sys.exit(f"bench-cluster: {error}")
