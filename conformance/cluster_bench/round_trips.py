"""How often each operation waits for the database, and how often it calls the object store."""

from collections.abc import Callable
from statistics import median
from typing import Any

import requests

from cluster_bench.ground import Ground
from harness.catalog import TIMEOUT
from harness.commits import LightWriter
from harness.warehouse import NAMESPACE, Warehouse
from tiers.proxy import Proxy
from tiers_bench.markdown import section
from wire.objects import noise, read

BODY = noise(4096)
TABLE = f"namespaces/{NAMESPACE}/tables/events"
IDLE = '[storage]\ncache_mb = 0\n[maintenance]\nquiet = "24h"\n'


class Meter:
    def __init__(self, lake: Warehouse, store: Proxy, repeats: int) -> None:
        self._lake, self._store, self._repeats = lake, store, repeats

    def _counts(self) -> dict[str, int]:
        url = f"{self._lake.server.url}/_nunatak/v1/cluster"
        reply = requests.get(url, headers=self._lake.rest.headers, timeout=TIMEOUT)
        reply.raise_for_status()
        return dict(reply.json()["round_trips"]) | {"store": len(self._store.log)}

    def _cost(self, operation: Callable[[int], Any], counter: str) -> tuple[float, float]:
        """Medians, since background work adds to some of the counts."""
        trips, calls = [], []
        for number in range(self._repeats):
            before = self._counts()
            operation(number)
            after = self._counts()
            trips.append(after[counter] - before[counter])
            calls.append(after["store"] - before["store"])
        return median(trips), median(calls)

    def row(self, name: str, operation: Callable[[int], Any], counter: str = "for_s3") -> list[str]:
        of_asking, _ = self._cost(lambda _: None, counter)
        trips, calls = self._cost(operation, counter)
        return [name, f"{trips - of_asking:g}", f"{calls:g}"]


def _rows(lake: Warehouse, meter: Meter, repeats: int) -> list[list[str]]:
    s3, node = lake.s3, lake.server
    s3.create_bucket(Bucket="data")

    def put(number: int) -> None:
        s3.put_object(Bucket="data", Key=str(number), Body=BODY)

    def copy(number: int) -> None:
        s3.copy_object(Bucket="data", Key=f"copy-{number}", CopySource=f"data/{number}")

    writer = LightWriter(node, lake.create_table())
    appends = [writer.append_request(number) for number in range(repeats)]
    return [
        meter.row("PUT of 4 KiB, new key", put),
        meter.row("PUT of 4 KiB, over a key", put),
        meter.row("GET", lambda number: read(s3, "data", str(number))),
        meter.row("HEAD", lambda number: s3.head_object(Bucket="data", Key=str(number))),
        meter.row(f"LIST of {repeats} keys", lambda _: s3.list_objects_v2(Bucket="data")),
        meter.row("Copy", copy),
        meter.row("DELETE", lambda number: s3.delete_object(Bucket="data", Key=str(number))),
        meter.row("Load a table", lambda _: lake.rest.get(TABLE), "total"),
        meter.row("Commit an append, merged", lambda number: lake.rest.post(TABLE, appends[number]), "total"),
    ]


def measure(ground: Ground, repeats: int) -> str:
    with Proxy(ground.minio.port) as store, ground.cluster(1, IDLE, store.port) as cluster:
        lake = Warehouse(cluster.nodes[0])
        rows = _rows(lake, Meter(lake, store, repeats), repeats)
    return section(
        "Round trips per operation",
        ["Operation", "Database", "Object store"],
        rows,
        f"Medians of {repeats} operations, one at a time, as the root user, with the cache of bodies off.",
    )
