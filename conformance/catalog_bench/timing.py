"""Runs numbered operations over several connections, and times them."""

import asyncio
import math
import sys
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from catalog_bench.connection import Connection, connected


@dataclass(frozen=True)
class Timing:
    work: str
    connections: int
    seconds: float
    client_cpu_seconds: float
    latencies: list[float]

    @property
    def rate(self) -> float:
        return len(self.latencies) / self.seconds

    @property
    def client_cpu_ms_each(self) -> float:
        return 1000 * self.client_cpu_seconds / len(self.latencies)

    def percentile_ms(self, percent: int) -> float:
        return 1000 * sorted(self.latencies)[math.ceil(len(self.latencies) * percent / 100) - 1]


async def timed(
    work: str,
    port: int,
    connections: int,
    numbers: range,
    operation: Callable[[Connection, int], Awaitable[None]],
) -> Timing:
    waiting = iter(numbers)
    latencies = []

    async def take_turns() -> None:
        async with connected(port) as connection:
            for number in waiting:
                sent = time.perf_counter()
                await operation(connection, number)
                latencies.append(time.perf_counter() - sent)

    started, cpu_before = time.perf_counter(), time.process_time()
    await asyncio.gather(*(take_turns() for _ in range(connections)))
    seconds, cpu_seconds = time.perf_counter() - started, time.process_time() - cpu_before
    timing = Timing(work, connections, seconds, cpu_seconds, latencies)
    print(f"{work}: {timing.rate:,.0f} a second", file=sys.stderr)
    return timing
