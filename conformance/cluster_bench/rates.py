"""Request rates of nodes over MinIO, beside those of that MinIO alone."""

import json
import subprocess
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from bench.errors import BenchError
from cluster.nodes import Cluster, Objects, running_back_ends
from harness.server import Server
from harness.tools import REPOSITORY, TOOLS
from tiers.peers import Minio
from tiers_bench.markdown import section
from wire.client import RawClient
from wire.objects import MIB, noise

BUCKET = "rates"
SCRIPT = REPOSITORY / "conformance/bench/load.lua"
# URLs are signed before the clock starts. A server that needs more writes some keys twice, which is an error.
PUTS_PER_SECOND = 5_000


@dataclass(frozen=True)
class Work:
    name: str
    method: str
    size: int
    connections: int
    # How many objects are read.
    objects: int = 0


WORKS = [
    Work("PUT 4 KiB, 32 connections", "PUT", 4096, 32),
    Work("GET 4 KiB, 32 connections", "GET", 4096, 32, objects=200),
    Work("PUT 16 MiB, 2 connections", "PUT", 16 * MIB, 2),
    Work("GET 16 MiB, 2 connections", "GET", 16 * MIB, 2, objects=4),
]


class Contestant:
    def __init__(self, server: Server | Minio, folder: Path) -> None:
        self._port, self._folder = server.port, folder
        self._client = RawClient(server.port, server.access_key, server.secret_key)
        self._put(f"/{BUCKET}", b"")
        for work in WORKS:
            for number in range(work.objects):
                self._put(f"/{BUCKET}/{work.size}/{number}", noise(work.size))

    def _put(self, path: str, body: bytes) -> None:
        reply = self._client.call("PUT", path, body=body)
        if reply.status != 200:
            raise BenchError(f"PUT {path} answered {reply.status}")

    def rate(self, work: Work, round_number: int, seconds: int) -> float:
        is_put = work.method == "PUT"
        prefix = f"/{BUCKET}/{work.size}/" + (f"round-{round_number}-" if is_put else "")
        count = PUTS_PER_SECOND * seconds if is_put else work.objects
        paths, body = self._folder / "paths", self._folder / "body"
        signed = (self._client.presigned(work.method, f"{prefix}{number}") for number in range(count))
        paths.write_text("".join(f"{request.target}\n" for request in signed))
        body.write_bytes(noise(work.size) if is_put else b"")

        command: list[object] = [TOOLS / "wrk/bin/wrk", "--threads=1", f"--connections={work.connections}"]
        command += [f"--duration={seconds}s", "--timeout=60s", "--script", SCRIPT]
        command += [
            f"http://127.0.0.1:{self._port}",
            "--",
            work.method,
            paths,
            body,
            0 if is_put else work.size,
        ]
        run = subprocess.run([str(word) for word in command], capture_output=True, text=True)
        if run.returncode != 0 or run.stderr:
            raise BenchError(f"wrk failed: {run.stderr}{run.stdout}")
        result = json.loads(run.stdout.splitlines()[-1])
        if result["wrong"] or result["socket_errors"] or not result["requests"]:
            raise BenchError(f"{work.name}: some requests failed: {result}")
        if is_put and result["requests"] + work.connections >= count:
            raise BenchError("keys were written twice: raise PUTS_PER_SECOND")
        return float(result["requests"] / result["microseconds"] * 1e6)


def _cell(rates: list[float]) -> str:
    digits = 0 if median(rates) >= 100 else 1
    return f"{median(rates):,.{digits}f} ({min(rates):,.{digits}f} to {max(rates):,.{digits}f})"


def compare(contestants: dict[str, Contestant], rounds: int, seconds: int) -> list[list[str]]:
    rows = []
    for work in WORKS:
        rates: dict[str, list[float]] = {name: [] for name in contestants}
        for round_number in range(rounds):
            for name, contestant in contestants.items():
                rates[name].append(contestant.rate(work, round_number, seconds))
        rows.append([work.name, *map(_cell, rates.values())])
    return rows


def measure(folder: Path, rounds: int, seconds: int) -> str:
    with running_back_ends(folder) as (postgres, minio), ExitStack() as running:

        def node(name: str, config: str) -> Server:
            return running.enter_context(Cluster(folder / name, postgres, minio, 1, config)).nodes[0]

        single = Server(folder / "single", config=f"[storage]\n{Objects(minio).setting()}")
        servers: dict[str, Server | Minio] = {
            "MinIO alone": minio,
            "Cluster node": node("cached", ""),
            "Cluster node, no cache": node("uncached", "[storage]\ncache_mb = 0\n"),
            "Single node over MinIO": running.enter_context(single),
        }
        rows = compare(
            {name: Contestant(server, folder) for name, server in servers.items()}, rounds, seconds
        )
    return section(
        "Requests a second",
        ["Work", *servers],
        rows,
        f"Medians and ranges of {rounds} interleaved rounds of {seconds} s.",
        "wrk calls one node, by presigned URLs, and checks each status and length.",
        "PostgreSQL has its default settings, and syncs every commit.",
    )
