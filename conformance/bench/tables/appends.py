"""Append commits on one table. Each round has a new table, which is read back afterwards."""

import asyncio
import json
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from statistics import quantiles

import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.io import load_file_io
from pyiceberg.table.metadata import TableMetadataUtil
from pyiceberg.table.snapshots import ancestors_of

from bench.endpoint import REGION
from bench.errors import BenchError
from bench.options import Options
from bench.reading import LIMIT, OURS, Reading
from bench.tables.catalogs import NAMESPACE, WITH_CATALOG, Catalog, started_catalog
from bench.tables.race import Race, Tally
from catalog_bench.connection import connected
from catalog_bench.table_files import SCHEMA

# Each work's writers, and the query of their commits and loads.
WORKS = {
    "Appends by 32 writers": (32, ""),
    "Appends by 32 writers, ?snapshots=refs": (32, "?snapshots=refs"),
    "Appends by 1 writer": (1, ""),
}


def measure(options: Options) -> Iterator[Reading]:
    with ExitStack() as running:
        names = [name for name in WITH_CATALOG if name in options.servers]
        catalogs = [running.enter_context(started_catalog(name, options.dir)) for name in names]
        for catalog in catalogs:
            with catalog.instance.alone():
                asyncio.run(_set_up(catalog))
        for number, work in enumerate(WORKS):
            for turn, catalog in enumerate(options.interleaved(catalogs)):
                with catalog.instance.alone():
                    yield from asyncio.run(_round(catalog, f"events_{number}_{turn}", work, options.seconds))


async def _call(catalog: Catalog, method: str, target: str, request: object = None) -> bytes:
    async with connected(catalog.port) as connection:
        return await catalog.call(connection, method, target, request)


async def _create(catalog: Catalog, name: str) -> bytes:
    return await _call(catalog, "POST", catalog.tables, {"name": name, "schema": SCHEMA})


async def _set_up(catalog: Catalog) -> None:
    await _call(catalog, "POST", catalog.namespaces, {"namespace": [NAMESPACE]})
    # SeaweedFS removes a namespace that has been empty for a while.
    await _create(catalog, "kept")
    # A new bucket needs volumes of its own in SeaweedFS, and its writes stall until it has them.
    await Race(catalog, "warm_up", await _create(catalog, "warm_up"), "", 1).run(1)
    await _call(catalog, "DELETE", f"{catalog.tables}/warm_up")


async def _round(catalog: Catalog, name: str, work: str, seconds: int) -> list[Reading]:
    instance, server = catalog.instance, catalog.instance.server.title
    writers, query = WORKS[work]
    race = Race(catalog, name, await _create(catalog, name), query, seconds)
    instance.forget_peak()
    cpu_before = instance.cpu_seconds()
    tally = await race.run(writers)
    cpu_seconds, peak_mib = instance.cpu_seconds() - cpu_before, instance.memory_mib()

    acknowledged, kept = len(tally.acknowledged), await _count_kept(catalog, name, tally)
    # Or its maintenance would fall into a later round.
    await _call(catalog, "DELETE", f"{catalog.tables}/{name}")
    if kept < 2 or (server == OURS and (kept < acknowledged or tally.unknown)):
        raise BenchError(
            f"{acknowledged} appends were acknowledged, {kept} kept, and {tally.unknown} got a 5xx"
        )
    rate = Reading(
        work,
        server,
        "commits/s",
        kept / tally.seconds,
        quantiles(tally.latencies, n=100, method="inclusive")[-1] * 1e3,
        cpu_seconds / kept * 1e6,
        tally.client_cpu_seconds / kept * 1e6,
        peak_mib,
    )
    if server == OURS:
        return [
            rate,
            Reading(
                work, f"{LIMIT}: the client, on a whole core", rate.unit, kept / tally.client_cpu_seconds
            ),
        ]
    return [
        rate,
        Reading(f"{work}: acknowledged and then lost", server, "%", 100 * (1 - kept / acknowledged)),
    ]


async def _count_kept(catalog: Catalog, name: str, tally: Tally) -> int:
    """The acknowledged appends whose snapshot is an ancestor of the head, and whose row is there once."""
    reply = json.loads(await _call(catalog, "GET", f"{catalog.tables}/{name}"))
    metadata, endpoint = TableMetadataUtil.parse_obj(reply["metadata"]), catalog.instance.endpoint
    head = metadata.current_snapshot()
    if head is None:
        return 0
    io = load_file_io(
        {
            "s3.endpoint": f"http://{endpoint.address}",
            "s3.region": REGION,
            "s3.access-key-id": endpoint.access_key,
            "s3.secret-access-key": endpoint.secret_key,
        },
        metadata.location,
    )
    files = [
        entry.data_file for manifest in head.manifests(io) for entry in manifest.fetch_manifest_entry(io)
    ]
    rows: Counter[int] = Counter()
    # PyIceberg's own scan would take minutes over thousands of one-row files.
    async with connected(endpoint.port) as connection:
        for file in files:
            body = await connection.send(*catalog.sign_file("GET", file.file_path))
            rows.update(pq.ParquetFile(pa.BufferReader(body)).read(use_threads=False)["id"].to_pylist())
    if rows.total() > len(tally.acknowledged) + tally.unknown:
        raise BenchError(f"the table has {rows.total()} rows after {len(tally.acknowledged)} appends")
    history = {snapshot.snapshot_id for snapshot in ancestors_of(head, metadata)}
    return sum(each.snapshot_id in history and rows[each.row_id] == 1 for each in tally.acknowledged)
