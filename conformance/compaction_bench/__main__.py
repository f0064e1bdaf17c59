"""Compacts TPC-H lineitem with Nunatak and with Spark. Build Nunatak first: cargo build --release."""

import argparse
from contextlib import nullcontext
from pathlib import Path

from pyspark.sql import SparkSession

from bench.command import parser_for, run
from bench.options import positive
from bench.report import describe_hardware
from compaction_bench.contestants import spark_on_all_cores
from compaction_bench.measurement import Outcome, measure
from compaction_bench.preparation import prepared_server
from compaction_bench.recipe import CASES, Recipe
from compaction_bench.report import markdown

SCRIPT = "bench-compaction"


def parse_arguments() -> argparse.Namespace:
    parser = parser_for(SCRIPT, __doc__, "--no-spark --copies 10")
    add = parser.add_argument
    add("--cases", nargs="+", choices=CASES, default=list(CASES), help="what to measure")
    add("--scale", type=float, default=1, help="the TPC-H scale factor")
    add("--files", type=positive, default=2000, help="files to cut the rows into")
    add("--copies", type=positive, default=1, help="times to store each file: quicker than a larger scale")
    add("--target-mib", type=positive, default=512, help="the target file size, for both")
    add("--no-spark", action="store_true", help="measure only Nunatak")
    add("--spark-memory", default="8g", help="Spark's heap")
    add("--keep", type=Path, metavar="DIR", help="keep the prepared tables here, and reuse them for 12 hours")
    options = parser.parse_args()
    if not options.scale > 0:
        parser.error("--scale must be above 0")
    if options.files * options.copies < 2:
        parser.error("compaction needs at least 2 files")
    return options


def run_case(case: str, options: argparse.Namespace, spark: SparkSession | None) -> Outcome:
    recipe = Recipe(case, options.scale, options.files, options.copies, with_spark=spark is not None)
    with prepared_server(recipe, options.keep, options.dir) as (server, rows):
        return measure(recipe, server, rows, spark, options.target_mib)


def main(options: argparse.Namespace) -> None:
    with (
        nullcontext() if options.no_spark else spark_on_all_cores(options.dir, options.spark_memory) as spark
    ):
        outcomes = [run_case(case, options, spark) for case in options.cases]
    print(markdown(outcomes, describe_hardware(options.dir), options.target_mib, options.spark_memory))


if __name__ == "__main__":
    run(SCRIPT, parse_arguments(), main)
