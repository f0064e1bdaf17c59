"""Nunatak alone, as its number of objects grows. Reads pick from all of them, so few find a warm cache."""

import time
from collections.abc import Iterator
from contextlib import ExitStack

from bench.instance import Instance, started
from bench.load import Objects, apply_load, measure_load
from bench.options import Options
from bench.reading import OURS, Reading
from bench.servers import SERVERS

OBJECT_BYTES = 64
SETTLED_CPU_SHARE = 0.05


def _settle(instance: Instance) -> None:
    """Waits for the index to finish the compactions that the fill has left."""
    while True:
        before = instance.cpu_seconds()
        time.sleep(1)
        if instance.cpu_seconds() - before < SETTLED_CPU_SHARE:
            return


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

        for work in ("get", "head", "list", "list-folders", "put"):
            for turn, (instance, objects) in enumerate(options.interleaved(stores)):
                title = f"{objects.keys:,} objects: {work}"
                target = Objects(f"more-{turn}/", 200_000, 4096) if work == "put" else objects
                with instance.alone():
                    yield measure_load(
                        instance, title, work, target, 4 if "list" in work else 32, options.seconds
                    )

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
