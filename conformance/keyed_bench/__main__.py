"""Keys points that Spark wrote in random order by geohash. Build Nunatak first: cargo build --release."""

import argparse

from bench.command import ONLY_ON_COMMAND, parser_for, run, temporary_server
from bench.options import positive
from bench.report import describe_hardware
from harness.spark import spark_session
from harness.warehouse import Warehouse
from keyed.engines import Engines
from keyed_bench.measurement import INPUT_FILES, measure
from keyed_bench.report import markdown

SCRIPT = "bench-keyed"


def parse_arguments() -> argparse.Namespace:
    parser = parser_for(SCRIPT, __doc__, "--rows 1000000 --target-mib 1")
    add = parser.add_argument
    add("--rows", type=positive, default=10_000_000, help="points to write")
    add("--target-mib", type=positive, default=3, help="the target file size")
    add("--queries", type=positive, default=20, help="cells to ask for")
    options = parser.parse_args()
    if options.rows < max(INPUT_FILES, options.queries):
        parser.error(f"--rows must be at least {INPUT_FILES}, and at least --queries")
    return options


def main(options: argparse.Namespace) -> None:
    with (
        temporary_server(options.dir, ONLY_ON_COMMAND) as server,
        spark_session(server.root / "spark", {"spark.sql.adaptive.enabled": "false"}) as spark,
    ):
        engines = Engines(Warehouse(server), spark)
        outcome = measure(engines, options.rows, options.target_mib, options.queries)
    print(markdown(outcome, describe_hardware(options.dir), options.rows, options.target_mib))


if __name__ == "__main__":
    run(SCRIPT, parse_arguments(), main)
