"""Runs the load generator in conformance/load, which fails on any wrong answer."""

import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from bench.endpoint import REGION, Endpoint
from bench.errors import BenchError
from bench.instance import BUCKET, Instance
from bench.reading import Reading
from harness.tools import REPOSITORY

MIB = 1 << 20
GENERATOR = Path(os.environ.get("NUNATAK_LOAD_BIN", REPOSITORY / "target/release/nunatak-load"))


@dataclass(frozen=True)
class Objects:
    """Their keys and content follow from these."""

    prefix: str
    keys: int
    size: int


@dataclass(frozen=True)
class Load:
    requests: int
    seconds: float
    per_second: float
    p50_ms: float
    p99_ms: float
    client_cpu_seconds: float


def apply_load(
    endpoint: Endpoint, work: str, objects: Objects, connections: int = 32, seconds: float | None = None
) -> Load:
    """Without `seconds`, one request for each key."""
    flags = vars(objects) | {"address": endpoint.address, "bucket": BUCKET, "connections": connections}
    flags |= {"seconds": seconds} if seconds is not None else {}
    env = {
        "AWS_ACCESS_KEY_ID": endpoint.access_key,
        "AWS_SECRET_ACCESS_KEY": endpoint.secret_key,
        "AWS_REGION": REGION,
    }
    command = [str(GENERATOR), work, *(f"--{name}={value}" for name, value in flags.items())]
    run = subprocess.run(command, env=env, capture_output=True, text=True)
    if run.returncode != 0:
        raise BenchError(run.stderr)
    return Load(**json.loads(run.stdout))


def measure_load(
    instance: Instance,
    title: str,
    work: str,
    objects: Objects,
    connections: int = 32,
    seconds: float | None = None,
    unit: tuple[str, float] = ("requests/s", 1),
) -> Reading:
    """`unit` comes with how many of it one request is."""
    instance.forget_peak()
    cpu_before = instance.cpu_seconds()
    load = apply_load(instance.endpoint, work, objects, connections, seconds)
    return Reading(
        title,
        instance.server.title,
        unit[0],
        load.per_second * unit[1],
        load.p99_ms,
        (instance.cpu_seconds() - cpu_before) / load.requests * 1e6,
        load.client_cpu_seconds / load.requests * 1e6,
        instance.memory_mib(),
    )
