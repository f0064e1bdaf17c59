"""Small GETs while a compaction runs, beside the same GETs on the same server just before it."""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from bench.endpoint import Endpoint
from bench.errors import BenchError
from bench.instance import BUCKET
from bench.load import Load, apply_load
from bench.objects import SMALL
from bench.options import Options
from bench.reading import LIMIT, OURS, Reading
from bench.tables.small_files import SmallFiles
from compaction_bench.contestants import NUNATAKS_TABLE, timed_maintenance
from harness.server import Server
from harness.waiting import wait_until

# The load runs in windows of a second. One counts only if the compaction ran before it and after it.
WINDOW_SECONDS = 1
# A compaction that gives way to requests altogether would otherwise never end.
MOST_WINDOWS = 30


def measure(options: Options) -> Iterator[Reading]:
    table = SmallFiles("plain", options)
    for _ in range(options.rounds):
        with table.untouched() as server, ThreadPoolExecutor(1) as background:
            endpoint = Endpoint(server.port, keys=(server.access_key, server.secret_key))
            endpoint.put(f"/{BUCKET}")
            apply_load(endpoint, "put", SMALL)
            _window(endpoint)
            idle = [_window(endpoint) for _ in range(options.seconds)]
            maintenance = background.submit(timed_maintenance, server)
            busy = _windows_during(maintenance, server, endpoint)
            seconds = maintenance.result()
            if not busy:
                raise BenchError(f"the compaction took only {seconds:.1f} s: raise --small-files")
            table.require_compacted(server)

        for load in busy:
            yield from _readings(load, OURS, OURS)
        for load in idle:
            yield from _readings(load, f"{OURS}, idle", f"{LIMIT}: idle")
        how_long = (
            f"for its first {MOST_WINDOWS * WINDOW_SECONDS} s" if len(busy) == MOST_WINDOWS else "throughout"
        )
        yield Reading(f"Compaction of {table.title}, with GETs {how_long}", OURS, "s", seconds)


def _window(endpoint: Endpoint) -> Load:
    return apply_load(endpoint, "get", SMALL, seconds=WINDOW_SECONDS)


def _windows_during(maintenance: Future[float], server: Server, endpoint: Endpoint) -> list[Load]:
    def is_compacting() -> bool:
        running = server.cli_json("table", "jobs", NUNATAKS_TABLE)["running"]
        return running is not None and running["job"] == "compaction"

    wait_until(lambda: maintenance.done() or is_compacting(), "the compaction to start", interval=0.01)
    windows: list[Load] = []
    while len(windows) < MOST_WINDOWS:
        load = _window(endpoint)
        if not is_compacting():
            break
        windows.append(load)
    return windows


def _readings(load: Load, for_latency: str, for_rate: str) -> Iterator[Reading]:
    yield Reading("p99 of GET 4 KiB during a compaction", for_latency, "ms", load.p99_ms)
    yield Reading("GET 4 KiB during a compaction", for_rate, "requests/s", load.per_second)
