"""What is measured. Each workload gets a server of its own, so that peak memory belongs to it alone."""

import random
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from bench.errors import BenchError
from bench.instance import BUCKET, Instance
from bench.wrk import apply_load

MIB = 1 << 20
CONNECTIONS = 32
SMALL_OBJECT = random.Random(0).randbytes(4096)
OBJECTS_TO_READ = 1000
# URLs are signed before the clock starts, so there must be more of them than any server can use.
PUT_KEYS_PER_SECOND = 100_000


@dataclass(frozen=True)
class Settings:
    seconds: int
    large_mib: int


@dataclass(frozen=True)
class Reading:
    work: str
    unit: str
    value: float
    peak_memory_mib: float
    p99_ms: float | None = None


def start(instance: Instance, _settings: Settings) -> list[Reading]:
    milliseconds = instance.seconds_to_ready * 1000
    return [Reading("Start to first object stored", "ms", milliseconds, instance.peak_memory_mib())]


def put_small(instance: Instance, settings: Settings) -> list[Reading]:
    instance.warm_up()
    keys = PUT_KEYS_PER_SECOND * settings.seconds
    paths = (f"{BUCKET}/put/{number:09}" for number in range(keys))
    load = apply_load(
        instance, "PUT", paths, connections=CONNECTIONS, seconds=settings.seconds, body=SMALL_OBJECT
    )
    if load.requests + CONNECTIONS >= keys:
        raise BenchError("keys were written twice: raise PUT_KEYS_PER_SECOND")
    work = f"PUT 4 KiB, {CONNECTIONS} connections"
    return [Reading(work, "requests/s", load.per_second, instance.peak_memory_mib(), load.p99_ms)]


def get_small(instance: Instance, settings: Settings) -> list[Reading]:
    instance.warm_up()
    size = len(SMALL_OBJECT)
    paths = [f"{BUCKET}/get/{number:09}" for number in range(OBJECTS_TO_READ)]
    for path in paths:
        instance.endpoint.put(path, [SMALL_OBJECT], size)
    load = apply_load(
        instance, "GET", paths, connections=CONNECTIONS, seconds=settings.seconds, reply_length=size
    )
    work = f"GET 4 KiB, {CONNECTIONS} connections"
    return [Reading(work, "requests/s", load.per_second, instance.peak_memory_mib(), load.p99_ms)]


def large_object(instance: Instance, settings: Settings) -> list[Reading]:
    instance.warm_up()
    path, mib = f"{BUCKET}/large", settings.large_mib

    def reading(method: str, began: float) -> Reading:
        speed = mib / (time.monotonic() - began)
        return Reading(f"{method} one object of {mib:,} MiB", "MiB/s", speed, instance.peak_memory_mib())

    began = time.monotonic()
    instance.endpoint.put(path, _numbered_blocks(mib), mib * MIB)
    upload = reading("PUT", began)

    began = time.monotonic()
    with instance.endpoint.request("GET", path) as response:
        for number, block in enumerate(_numbered_blocks(mib)):
            if response.read(MIB) != block:
                raise BenchError(f"MiB {number} of the large object came back changed")
        if response.read(1):
            raise BenchError("the large object came back longer")
    return [upload, reading("GET", began)]


def _numbered_blocks(count: int) -> Iterator[bytes]:
    """Incompressible blocks of 1 MiB that all differ, and cost only a copy to make."""
    noise = random.Random(1).randbytes(MIB - 8)
    return (number.to_bytes(8, "big") + noise for number in range(count))


WORKLOADS: dict[str, Callable[[Instance, Settings], list[Reading]]] = {
    "put": put_small,
    "get": get_small,
    "large": large_object,
    "start": start,
}
