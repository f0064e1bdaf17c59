"""Writers that append to one table as Iceberg's clients do, and know nothing of the server behind it."""

import asyncio
import gc
import json
import random
import time
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count

from bench.errors import BenchError
from bench.tables.catalogs import Catalog
from bench.tables.head import head_of
from catalog_bench.append import Append, Head
from catalog_bench.connection import Connection, connected

# Iceberg's default for commit.retry.min-wait-ms. It doubles with each attempt, and varies by a tenth.
FIRST_WAIT = 0.1
# Appends prepared for each second: more than this client can send. A round ends early if they run out.
HIGHEST_RATE = 3000


@dataclass
class Tally:
    acknowledged: list[Append] = field(default_factory=list)
    latencies: list[float] = field(default_factory=list)
    # Commits that got a 5xx, and so may or may not have landed.
    unknown: int = 0
    seconds: float = 0
    client_cpu_seconds: float = 0


class Race:
    """Data files and manifests are made and signed here, and uploaded once the clock runs."""

    def __init__(self, catalog: Catalog, name: str, created: bytes, query: str, seconds: int) -> None:
        metadata = json.loads(created)["metadata"]
        self._catalog, self._uuid, self._seconds = catalog, metadata["table-uuid"], seconds
        self._target = f"{catalog.tables}/{name}{query}"
        appends = [Append(metadata["location"], row_id) for row_id in range(HIGHEST_RATE * seconds)]
        self._waiting = iter(
            [(each, [catalog.sign_file("PUT", *file) for file in each.files.items()]) for each in appends]
        )
        self._over = asyncio.Event()
        self._tally = Tally()

    async def run(self, writers: int) -> Tally:
        """No attempt starts after the time is up, and the clock stops when the last one has ended."""
        # Or the collector would walk the prepared appends while the clock runs.
        gc.collect()
        gc.freeze()
        asyncio.get_running_loop().call_later(self._seconds, self._over.set)
        began, cpu_before = time.perf_counter(), time.process_time()
        await asyncio.gather(*(self._write() for _ in range(writers)))
        self._tally.seconds = time.perf_counter() - began
        self._tally.client_cpu_seconds = time.process_time() - cpu_before
        gc.unfreeze()
        return self._tally

    async def _write(self) -> None:
        catalog, head = self._catalog, Head()
        async with connected(catalog.instance.endpoint.port) as files, connected(catalog.port) as tables:
            for append, uploads in self._waiting:
                began = time.perf_counter()
                for upload in uploads:
                    await files.send(*upload)
                for attempt in count():
                    status, reply = await self._attempt(files, tables, append, head, attempt)
                    if status != 409:
                        break
                    if await self._ends_within(FIRST_WAIT * 2**attempt * random.uniform(1, 1.1)):
                        return
                    head = head_of(await catalog.call(tables, "GET", self._target))
                if status == 200:
                    self._tally.acknowledged.append(append)
                    self._tally.latencies.append(time.perf_counter() - began)
                elif status >= 500:
                    self._tally.unknown += 1
                    reply = await catalog.call(tables, "GET", self._target)
                else:
                    raise BenchError(f"a commit was answered {status}: {reply[:500]!r}")
                if self._over.is_set():
                    return
                head = head_of(reply)

    async def _attempt(
        self, files: Connection, tables: Connection, append: Append, head: Head, attempt: int
    ) -> tuple[int, bytes]:
        catalog, path = self._catalog, append.list_path(attempt)
        inherited = (
            await files.send(*catalog.sign_file("GET", head.manifest_list)) if head.manifest_list else None
        )
        await files.send(*catalog.sign_file("PUT", path, append.manifest_list(head, inherited)))
        commit = append.commit(self._uuid, head, path)
        return await tables.exchange(*catalog.sign_call(tables, "POST", self._target, commit))

    async def _ends_within(self, seconds: float) -> bool:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._over.wait(), seconds)
        return self._over.is_set()
