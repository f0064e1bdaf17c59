"""Keys points that Spark wrote in random order by geohash. Build Nunatak first: cargo build --release."""

import argparse
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from bench.errors import BenchError
from bench.options import positive
from bench.report import describe_hardware
from harness.environment import isolate_this_process
from harness.server import Server
from harness.spark import spark_session
from harness.tools import TOOLS
from harness.warehouse import Warehouse
from keyed.engines import Engines
from keyed_bench.measurement import INPUT_FILES, measure
from keyed_bench.report import markdown


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="scripts/bench-keyed",
        description=__doc__,
        epilog="A quick trial: scripts/bench-keyed --rows 1000000 --target-mib 1",
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    add("--rows", type=positive, default=10_000_000, help="points to write")
    add("--target-mib", type=positive, default=3, help="the target file size")
    add("--queries", type=positive, default=20, help="cells to ask for")
    add("--dir", type=Path, default=TOOLS / "bench", help="a folder on the disk to measure")
    options = parser.parse_args()
    if options.rows < max(INPUT_FILES, options.queries):
        parser.error(f"--rows must be at least {INPUT_FILES}, and at least --queries")
    return options


def main() -> None:
    options = parse_arguments()
    isolate_this_process()
    options.dir.mkdir(parents=True, exist_ok=True)
    with (
        TemporaryDirectory(dir=options.dir) as root,
        Server(Path(root) / "server", config='[maintenance]\nquiet = "24h"') as server,
        spark_session(Path(root) / "spark", {"spark.sql.adaptive.enabled": "false"}) as spark,
    ):
        engines = Engines(Warehouse(server), spark)
        outcome = measure(engines, options.rows, options.target_mib, options.queries)
    print(markdown(outcome, describe_hardware(options.dir), options.rows, options.target_mib))


if __name__ == "__main__":
    try:
        main()
    except (BenchError, FileNotFoundError) as error:
        sys.exit(f"bench-keyed: {error}")
