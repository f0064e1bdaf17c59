"""Nunatak alone, as its number of objects grows. Reads pick from all of them, so few are in its cache."""

import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress

from bench.errors import BenchError
from bench.instance import Instance, started
from bench.load import MIB, Objects, apply_load, measure_load
from bench.options import Options
from bench.reading import OURS, Reading
from bench.servers import SERVERS

OBJECT_BYTES = 64
SETTLED_CPU_SHARE = 0.05
ATTEMPTS = 8
STRAY_BYTES = 4 * MIB
# Each with whether the operating system's cache holds the index.
WORKS = [("get", True), ("head", True), ("get", False), ("list", True), ("list-folders", True), ("put", True)]


def _settle(instance: Instance) -> None:
    """Waits for the index to finish the compactions that the fill has left."""
    while True:
        before = instance.cpu_seconds()
        time.sleep(1)
        if instance.cpu_seconds() - before < SETTLED_CPU_SHARE:
            return


def _set_page_cache(instance: Instance, *, holds_index: bool) -> None:
    """Otherwise the rates would depend on what the operating system happens to have kept."""
    for path in (instance.folder / "data/meta").rglob("*"):
        with suppress(IsADirectoryError, FileNotFoundError), path.open("rb") as file:
            if holds_index:
                while file.read(MIB):
                    pass
            else:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _turn(
    instance: Instance, title: str, work: str, objects: Objects, seconds: float, *, is_cached: bool
) -> Reading:
    """Some machines evict pages while memory is free. A turn of reads that this spoils is taken again."""
    for _ in range(ATTEMPTS):
        _set_page_cache(instance, holds_index=is_cached)
        before = instance.bytes_from_drive()
        reading = measure_load(instance, title, work, objects, 4 if "list" in work else 32, seconds)
        if not is_cached or work == "put" or instance.bytes_from_drive() - before < STRAY_BYTES:
            return reading
    raise BenchError(f"{title}: the operating system's cache does not keep the index")


def measure(options: Options) -> Iterator[Reading]:
    with ExitStack() as running:
        stores = []
        for keys in options.growth:
            instance = running.enter_context(started(SERVERS["nunatak"], options.dir))
            objects = Objects("grown/", keys, OBJECT_BYTES)
            with instance.alone():
                yield measure_load(instance, f"{keys:,} objects: fill", "put", objects, 256)
                _settle(instance)
                apply_load(instance.endpoint, "get", objects, seconds=options.seconds)
            stores.append((instance, objects))

        for work, is_cached in WORKS:
            for turn, (instance, objects) in enumerate(options.interleaved(stores)):
                title = f"{objects.keys:,} objects: {work}{'' if is_cached else ' from the drive'}"
                target = Objects(f"more-{turn}/", 200_000, 4096) if work == "put" else objects
                with instance.alone():
                    yield _turn(instance, title, work, target, options.seconds, is_cached=is_cached)

        for instance, objects in options.interleaved(stores):
            with instance.alone():
                instance.kill()
                instance.start()
                yield Reading(
                    f"{objects.keys:,} objects: restart after a kill",
                    OURS,
                    "s",
                    instance.store_first_object(),
                )
