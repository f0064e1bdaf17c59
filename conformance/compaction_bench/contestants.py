"""Times one compaction, by Nunatak or by Spark."""

import json
import os
import re
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from pyspark.sql import SparkSession

from bench.command import scratch_folder
from bench.errors import BenchError
from compaction_bench.recipe import BUCKET, FOR_NUNATAK, FOR_SPARK, FOR_WARM_UP, NAMESPACE
from harness.server import Server
from harness.spark import spark_session, use_catalog
from harness.tools import nunatak_binary

NUNATAKS_TABLE = f"{BUCKET}.{NAMESPACE}.{FOR_NUNATAK}"


@dataclass(frozen=True)
class Effort:
    seconds: float
    peak_memory_mib: float | None = None


def compact_with_nunatak(server: Server, target_mib: int) -> Effort:
    """In a new process, so that the peak is this compaction's and nothing is cached."""
    s3tables = server.client("s3tables")
    [bucket] = s3tables.list_table_buckets()["tableBuckets"]
    s3tables.put_table_maintenance_configuration(
        tableBucketARN=bucket["arn"],
        namespace=NAMESPACE,
        name=FOR_NUNATAK,
        type="icebergCompaction",
        value={"status": "enabled", "settings": {"icebergCompaction": {"targetFileSizeMB": target_mib}}},
    )
    server.restart()
    return Effort(timed_maintenance(server), _peak_memory_mib(server.pid))


def timed_maintenance(server: Server) -> float:
    # Not Server.cli, whose time limit is meant for tests.
    command = [str(nunatak_binary()), "table", "maintain", NUNATAKS_TABLE, "--json"]
    env = server.client_env() | server.env | {"NUNATAK_URL": server.url}
    started = time.perf_counter()
    result = subprocess.run(command, env=env, capture_output=True, text=True)
    seconds = time.perf_counter() - started
    if result.returncode != 0:
        raise BenchError(f"`table maintain` failed: {result.stdout}{result.stderr}")
    job = json.loads(result.stdout)["compaction"]
    if job["status"] != "Successful" or "left alone" in job["message"]:
        raise BenchError(f"Nunatak did not compact the whole table: {job}")
    return seconds


@contextmanager
def spark_on_all_cores(parent: Path, memory: str) -> Iterator[SparkSession]:
    cores = len(os.sched_getaffinity(0))
    settings = {
        "spark.master": f"local[{cores}]",
        "spark.driver.memory": memory,
        "spark.sql.shuffle.partitions": str(cores),
    }
    with scratch_folder(parent) as scratch, spark_session(scratch, settings) as session:
        yield session


def compact_with_spark(spark: SparkSession, server: Server, target_mib: int, *, sort: bool) -> Effort:
    def rewrite(name: str) -> None:
        spark.sql(f"""
            CALL system.rewrite_data_files(
                table => '{NAMESPACE}.{name}', strategy => '{"sort" if sort else "binpack"}',
                options => map('rewrite-all', 'true', 'target-file-size-bytes', '{target_mib << 20}'))
            """).collect()

    use_catalog(spark, server, BUCKET)
    rewrite(FOR_WARM_UP)
    started = time.perf_counter()
    rewrite(FOR_SPARK)
    return Effort(time.perf_counter() - started)


def _peak_memory_mib(pid: int) -> float:
    peak = re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    if peak is None:
        raise BenchError("the server has exited")
    return int(peak[1]) / 1024
