"""Measures Nunatak beside other S3 servers on loopback. Build it first: cargo build --release."""

import argparse
import json
import sys
from collections import defaultdict
from dataclasses import asdict
from pathlib import Path

from bench.errors import BenchError
from bench.instance import started
from bench.report import Contestant, Figure, Report, describe_hardware
from bench.servers import SERVERS, Server
from bench.workloads import WORKLOADS, Reading, Settings
from harness.tools import TOOLS


def positive(text: str) -> int:
    if (number := int(text)) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return number


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="scripts/bench",
        description=__doc__,
        epilog="Example: scripts/bench --servers nunatak minio --workloads put get --rounds 5",
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    add("--servers", nargs="+", choices=SERVERS, default=list(SERVERS), help="what to compare")
    add("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS), help="what to measure")
    add("--rounds", type=positive, default=3, help="how often each server runs each workload")
    add("--seconds", type=positive, default=5, help="length of a round of small requests")
    add("--large-mib", type=positive, default=5120, help="size of the large object")
    add("--dir", type=Path, default=TOOLS / "bench", help="a folder on the disk to measure")
    add("--json", action="store_true", help="print JSON and not Markdown")
    return parser.parse_args()


def measure(
    servers: list[Server], workload: str, rounds: int, settings: Settings, folder: Path
) -> list[Figure]:
    """Servers take turns, and a different one opens each round, so that a drifting machine favours none."""
    readings: dict[str, dict[str, list[Reading]]] = defaultdict(lambda: defaultdict(list))
    for number in range(rounds):
        first = number % len(servers)
        for server in servers[first:] + servers[:first]:
            print(f"{workload}, round {number + 1} of {rounds}: {server.title}", file=sys.stderr)
            with started(server, folder) as instance:
                for reading in WORKLOADS[workload](instance, settings):
                    readings[reading.work][server.title].append(reading)
    return [Figure.of(*entry) for by_server in readings.values() for entry in by_server.items()]


def main() -> None:
    options = parse_arguments()
    servers = [SERVERS[name] for name in options.servers]
    contestants = [Contestant.of(server) for server in servers]
    settings = Settings(options.seconds, options.large_mib)
    options.dir.mkdir(parents=True, exist_ok=True)
    figures = [
        figure
        for workload in options.workloads
        for figure in measure(servers, workload, options.rounds, settings, options.dir)
    ]
    report = Report(describe_hardware(options.dir), options.rounds, options.seconds, contestants, figures)
    print(json.dumps(asdict(report), indent=2) if options.json else report.markdown())


if __name__ == "__main__":
    try:
        main()
    except (BenchError, FileNotFoundError) as error:
        sys.exit(f"bench: {error}")
