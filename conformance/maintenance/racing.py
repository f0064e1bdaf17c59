"""Keeps a compaction busy for long enough that a test can act in the middle of it."""

import random
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from harness.waiting import wait_until
from harness.warehouse import Warehouse
from maintenance.metadata import Json
from maintenance.table import EVENTS, Table

SLOWEST_CODEC = {"write.parquet.compression-codec": "brotli", "write.parquet.compression-level": "11"}
BALLAST_BYTES = 100_000


def slow_table(lake: Warehouse, version: int = 2) -> Table:
    """Rows 1 and 2 in one file and row 3 in another, which take about a second to rewrite."""
    table = Table.create(
        lake, columns=EVENTS | {"ballast": "string"}, version=version, properties=SLOWEST_CODEC
    )
    for ids in ([1, 2], [3]):
        table.append([_heavy_row(value) for value in ids], metrics=False)
    return table


@contextmanager
def while_compacting(table: Table) -> Iterator[Any]:
    """Gives the progress that `table jobs` reported. Waits for the job on the way out."""

    def progress() -> Any:
        assert not job.done(), f"the job was never seen running: {job.result()}"
        running = table.command("jobs")["running"]
        return running if running and running["job"] == "compaction" and running["total"] else None

    with ThreadPoolExecutor(1) as pool:
        job = pool.submit(table.maintain)
        yield wait_until(progress, "compaction to start", interval=0.005)
        job.result()


def _heavy_row(value: int) -> Json:
    return {"id": value, "kind": "a", "ballast": random.Random(value).randbytes(BALLAST_BYTES).hex()}
