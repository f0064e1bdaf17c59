"""Compacts TPC-H lineitem with Nunatak and with Spark. Build Nunatak first: cargo build --release."""

import argparse
import sys
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from pyspark.sql import SparkSession

from bench.errors import BenchError
from bench.options import positive
from bench.report import describe_hardware
from compaction_bench.contestants import spark_on_all_cores
from compaction_bench.measurement import Outcome, measure
from compaction_bench.preparation import prepared_server
from compaction_bench.recipe import CASES, Recipe
from compaction_bench.report import markdown
from harness.environment import isolate_this_process
from harness.tools import TOOLS


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="scripts/bench-compaction",
        description=__doc__,
        epilog="Memory at ten times the size: scripts/bench-compaction --no-spark --copies 10",
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    add("--cases", nargs="+", choices=CASES, default=list(CASES), help="what to measure")
    add("--scale", type=float, default=1, help="the TPC-H scale factor")
    add("--files", type=positive, default=2000, help="files to cut the rows into")
    add("--copies", type=positive, default=1, help="times to store each file: quicker than a larger scale")
    add("--target-mib", type=positive, default=512, help="the target file size, for both")
    add("--no-spark", action="store_true", help="measure only Nunatak")
    add("--spark-memory", default="8g", help="Spark's heap")
    add("--keep", type=Path, metavar="DIR", help="keep the prepared tables here, and reuse those found here")
    add("--dir", type=Path, default=TOOLS / "bench", help="a folder on the disk to measure")
    options = parser.parse_args()
    if not options.scale > 0:
        parser.error("--scale must be above 0")
    if options.files * options.copies < 2:
        parser.error("compaction needs at least 2 files")
    return options


def run_case(case: str, options: argparse.Namespace, spark: SparkSession | None) -> Outcome:
    recipe = Recipe(case, options.scale, options.files, options.copies, with_spark=spark is not None)
    with TemporaryDirectory(dir=options.dir) as root:
        server, rows = prepared_server(recipe, options.keep, Path(root))
        with server:
            try:
                return measure(recipe, server, rows, spark, options.target_mib)
            except BenchError as error:
                raise BenchError(f"{error}\nThe server's log ends:\n{server.log_text()[-2000:]}") from error


def main() -> None:
    options = parse_arguments()
    isolate_this_process()
    options.dir.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        spark = None
        if not options.no_spark:
            scratch = Path(stack.enter_context(TemporaryDirectory(dir=options.dir)))
            spark = stack.enter_context(spark_on_all_cores(scratch, options.spark_memory))
        outcomes = [run_case(case, options, spark) for case in options.cases]
    print(markdown(outcomes, describe_hardware(options.dir), options.target_mib, options.spark_memory))


if __name__ == "__main__":
    try:
        main()
    except (BenchError, FileNotFoundError) as error:
        sys.exit(f"bench-compaction: {error}")
