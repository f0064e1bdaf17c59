"""The five steps, in order."""

from pathlib import Path

from pyspark.sql import SparkSession

from examples.tpch.queries import QueryCheck
from examples.tpch.report import heading, timed
from examples.tpch.small_files import append_in_small_commits, wait_for_compaction
from examples.tpch.source_files import RAW_BUCKET, generate, sync_up_and_down
from examples.tpch.spark_sql import exercise_spark
from examples.tpch.tables import WAREHOUSE, create_tables
from harness.catalog import pyiceberg_catalog
from harness.server import Server
from harness.spark import use_catalog, use_s3a_bucket


def run_story(server: Server, spark: SparkSession, scratch: Path, scale_factor: float) -> None:
    """Needs an empty server that it may kill. Raises at the first wrong result."""
    source = scratch / "source"

    heading("1. Generate TPC-H and sync it up and down")
    generate(source, scale_factor)
    sync_up_and_down(server, source, scratch / "downloaded")

    heading("2. Create tables through both protocols")
    create_tables(server)

    heading("3. Write with Spark and PyIceberg")
    use_catalog(spark, server, WAREHOUSE)
    use_s3a_bucket(spark, server, RAW_BUCKET)
    exercise_spark(spark, source)
    queries = QueryCheck(server, spark, source)
    lineitem = pyiceberg_catalog(server, WAREHOUSE).load_table("tpch.lineitem")
    last_append = append_in_small_commits(lineitem, source)
    # Naming the snapshot keeps these queries on the small files if compaction overtakes them.
    queries.run("before compaction", last_append.snapshot_id)

    heading("4. Watch the small files merge")
    wait_for_compaction(lineitem, last_append)

    heading("5. Get the same answers after compaction and after a crash")
    queries.run("after compaction")
    with timed("kill -9 and restart"):
        server.kill()
        server.start()
    queries.run("after the restart")
