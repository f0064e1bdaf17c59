"""Runs the TPC-H example against a server of its own, and removes everything afterwards."""

import argparse
import tempfile
from pathlib import Path

from examples.tpch.story import run_story
from harness.environment import isolate_this_process
from harness.server import Server
from harness.spark import spark_session


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m examples.tpch", description=__doc__)
    parser.add_argument("--scale-factor", type=float, default=1, help="1 is six million line items (default)")
    scale_factor = parser.parse_args().scale_factor
    if scale_factor < 0.01:
        parser.error("the smallest scale factor is 0.01")

    isolate_this_process()
    with tempfile.TemporaryDirectory(prefix="nunatak-tpch-") as folder:
        scratch = Path(folder)
        with Server(scratch / "server") as server, spark_session(scratch / "spark") as spark:
            run_story(server, spark, scratch, scale_factor)


if __name__ == "__main__":
    main()
