"""Measures Nunatak beside other servers on loopback. Build first: cargo build --release --workspace."""

import argparse
import json
import sys
from collections.abc import Callable, Iterator
from dataclasses import asdict, fields
from pathlib import Path

from bench import growth, limits, objects
from bench.chart import draw
from bench.errors import BenchError
from bench.options import Options, positive
from bench.reading import Reading
from bench.report import describe_hardware, markdown
from bench.servers import SERVERS
from bench.tables import appends, busy, compaction, tpch
from compaction_bench.recipe import CASES
from harness.environment import isolate_this_process
from harness.tools import TOOLS

PARTS: dict[str, Callable[[Options], Iterator[Reading]]] = {
    "limits": limits.measure,
    "objects": objects.measure,
    "growth": growth.measure,
    "tpch": tpch.measure,
    "appends": appends.measure,
    "compaction": compaction.measure,
    "busy": busy.measure,
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="scripts/bench",
        description=__doc__,
        epilog="Example: scripts/bench --parts objects --servers nunatak minio --works put get --rounds 5",
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    add("--parts", nargs="*", choices=PARTS, default=list(PARTS), help="what to run")
    add("--servers", nargs="+", choices=SERVERS, default=list(SERVERS), help="what to compare")
    add("--works", nargs="+", choices=objects.WORKS, default=list(objects.WORKS), help="of the part objects")
    add("--rounds", type=positive, default=3, help="how often each server does each work")
    add("--seconds", type=positive, default=3, help="length of a round")
    add("--listed-keys", type=positive, default=1_000_000, help="keys in the bucket that is listed")
    add("--growth", type=positive, nargs="+", default=[10**6, 10**7], help="numbers of objects to compare at")
    add("--scale", type=float, default=1, help="the scale factor of the part tpch")
    add("--small-files", type=positive, default=1000, help="files to compact, of 3,000 rows each")
    add("--cases", nargs="+", choices=CASES, default=list(CASES), help="of the part compaction")
    add("--spark-rounds", type=int, default=1, help="how many of the rounds Spark joins; 0 skips it")
    add("--dir", type=Path, default=TOOLS / "bench", help="a folder on the disk to measure")
    add("--readings", type=Path, help="a file of JSON lines: each reading is added, and all are reported")
    add("--chart", type=Path, help="an SVG file to draw the ratios in")
    return parser.parse_args()


def main() -> None:
    given = parse_arguments()
    options = Options(**{field.name: getattr(given, field.name) for field in fields(Options)})
    isolate_this_process()
    options.dir.mkdir(parents=True, exist_ok=True)
    saved = given.readings.read_text().splitlines() if given.readings and given.readings.exists() else []
    readings = [Reading(**json.loads(line)) for line in saved]
    for part in given.parts:
        for reading in PARTS[part](options):
            print(f"{reading.work}: {reading.server}, {reading.value:,.2f} {reading.unit}", file=sys.stderr)
            readings.append(reading)
            if given.readings:
                with given.readings.open("a") as file:
                    print(json.dumps(asdict(reading)), file=file)
    print(markdown(readings, [SERVERS[name] for name in options.servers], describe_hardware(options.dir)))
    if given.chart:
        given.chart.write_text(draw(readings))


if __name__ == "__main__":
    try:
        main()
    except (BenchError, FileNotFoundError) as error:
        sys.exit(f"bench: {error}")
