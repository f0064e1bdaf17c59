"""Request rates of nodes over MinIO, beside those of that MinIO alone."""

from contextlib import ExitStack
from dataclasses import dataclass
from statistics import median

from bench.endpoint import Endpoint
from bench.load import MIB, Objects, apply_load
from bench.report import number
from cluster import nodes
from cluster_bench.ground import Ground, ready_for_load
from tiers_bench.markdown import section

MORE_THAN_A_ROUND_WRITES = 10_000_000


@dataclass(frozen=True)
class Work:
    name: str
    method: str
    size: int
    connections: int
    # How many objects are read.
    keys: int = 0

    def prepare(self, endpoint: Endpoint) -> None:
        if self.keys:
            apply_load(endpoint, "put", self._objects("read"), self.connections)

    def rate(self, endpoint: Endpoint, round_number: int, seconds: float) -> float:
        objects = self._objects("read" if self.keys else f"round-{round_number}")
        return apply_load(endpoint, self.method, objects, self.connections, seconds).per_second

    def _objects(self, folder: str) -> Objects:
        return Objects(f"{self.size}/{folder}/", self.keys or MORE_THAN_A_ROUND_WRITES, self.size)


WORKS = [
    Work("PUT 4 KiB, 32 connections", "put", 4096, 32),
    Work("GET 4 KiB, 32 connections", "get", 4096, 32, keys=200),
    Work("PUT 16 MiB, 2 connections", "put", 16 * MIB, 2),
    Work("GET 16 MiB, 2 connections", "get", 16 * MIB, 2, keys=4),
]


def _row(work: Work, endpoints: list[Endpoint], rounds: int, seconds: float) -> list[str]:
    for endpoint in endpoints:
        work.prepare(endpoint)
    by_round = [[work.rate(endpoint, turn, seconds) for endpoint in endpoints] for turn in range(rounds)]
    cells = [
        f"{number(median(rates))} ({number(min(rates))} to {number(max(rates))})"
        for rates in zip(*by_round, strict=True)
    ]
    return [work.name, *cells]


def measure(ground: Ground, rounds: int, seconds: float) -> str:
    with ExitStack() as running:
        servers = {
            "Cluster node": running.enter_context(ground.cluster(1)).nodes[0],
            "Cluster node, no cache": running.enter_context(
                ground.cluster(1, "[storage]\ncache_mb = 0\n")
            ).nodes[0],
            "Single node over MinIO": running.enter_context(
                ground.single(f"[storage]\n{nodes.Objects(ground.minio).setting()}")
            ),
        }
        endpoints = [ready_for_load(ground.minio), *map(ready_for_load, servers.values())]
        rows = [_row(work, endpoints, rounds, seconds) for work in WORKS]
    return section(
        "Requests a second",
        ["Work", "MinIO alone", *servers],
        rows,
        f"Medians and ranges of {rounds} interleaved rounds of {seconds:g} s, with every answer checked.",
        "PostgreSQL has its default settings, and syncs every commit.",
    )
