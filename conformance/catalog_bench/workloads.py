"""What is measured. Each workload gets a new server with default settings."""

import asyncio
import random
from collections.abc import Callable
from dataclasses import dataclass

from bench.errors import BenchError
from catalog_bench.client import LightClient
from catalog_bench.connection import Connection, connected
from catalog_bench.timing import Timing, timed
from harness.table_contents import ids_of, operations
from harness.warehouse import NAMESPACE, Warehouse

TABLE = "events"


@dataclass(frozen=True)
class Counts:
    writers: int
    window: int
    history: int
    tables: int
    loads: int
    readers: int


@dataclass(frozen=True)
class Outcome:
    timings: list[Timing]
    note: str


def measure_commits(lake: Warehouse, counts: Counts) -> Outcome:
    timings = asyncio.run(_append_in_stages(lake, counts))
    table = lake.catalog.load_table((NAMESPACE, TABLE))
    compactions = operations(table).count("replace")
    # PyIceberg would take minutes over thousands of one-row files.
    lake.maintain(TABLE)
    ids, total = ids_of(table), counts.history + counts.window
    if ids != list(range(total)):
        raise BenchError(f"{total} rows were committed; PyIceberg read {len(ids)}, {len(set(ids))} distinct")
    return Outcome(
        timings,
        "An append is three PUTs (a one-row Parquet file, a manifest and a manifest list) and a commit that "
        f"the server merges. Compactions that landed meanwhile: {compactions}. After one more run of "
        f"maintenance, PyIceberg read each of the {total:,} rows once.",
    )


def measure_loads(lake: Warehouse, counts: Counts) -> Outcome:
    return Outcome(
        asyncio.run(_create_and_load(lake, counts)),
        "A load picks a table at random and gets its metadata and vended keys. Each table has one snapshot.",
    )


async def _append_in_stages(lake: Warehouse, counts: Counts) -> list[Timing]:
    client, port = LightClient(lake), lake.server.port
    async with connected(port) as first_connection:
        table = await client.create(first_connection, TABLE)

    async def append(connection: Connection, row_id: int) -> None:
        await client.append(connection, table, row_id)

    stages = [
        range(counts.window),
        range(counts.window, counts.history),
        range(counts.history, counts.history + counts.window),
    ]
    return [
        await timed(
            f"Appends {ids.start + 1:,} to {ids.stop:,}, one table", port, counts.writers, ids, append
        )
        for ids in stages
        if ids
    ]


async def _create_and_load(lake: Warehouse, counts: Counts) -> list[Timing]:
    client, port = LightClient(lake), lake.server.port

    async def create(connection: Connection, number: int) -> None:
        await client.append(connection, await client.create(connection, f"table_{number}"), number)

    async def load(connection: Connection, _number: int) -> None:
        await client.load(connection, f"table_{random.randrange(counts.tables)}")

    tables = f"{counts.tables:,} tables"
    return [
        await timed(f"Create and append to {tables}", port, counts.writers, range(counts.tables), create),
        await timed(
            f"{counts.loads:,} loads among {tables}", port, counts.readers, range(counts.loads), load
        ),
    ]


WORKLOADS: dict[str, Callable[[Warehouse, Counts], Outcome]] = {
    "commits": measure_commits,
    "loads": measure_loads,
}
