"""S3 work on every server. Each runs in one process throughout, and is paused while another has its turn."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from itertools import count

from bench.instance import Instance, launched, started
from bench.load import MIB, Objects, apply_load, measure_load
from bench.nginx import NGINX, copy_objects
from bench.options import Options
from bench.reading import OURS, Reading
from bench.servers import SERVERS
from bench.transfers import CLIENTS, transfer

SMALL = Objects("small/", 1000, 4096)
MEDIUM = Objects("medium/", 32, 8 * MIB)
LARGE = Objects("large/", 8, 64 * MIB)
PER_LARGE_OBJECT = ("MiB/s", 64)
DELETED_KEYS = 4000
FILL_CONNECTIONS = 128


@dataclass
class Arena:
    options: Options
    instances: list[Instance]
    nginx: Instance
    stored: set[Objects] = field(default_factory=set)
    numbers: Iterator[int] = field(default_factory=count)

    @property
    def readers(self) -> list[Instance]:
        return [instance for instance in self.instances if not instance.server.only_puts]

    def turns(self, instances: list[Instance]) -> Iterator[Instance]:
        for instance in self.options.interleaved(instances):
            with instance.alone():
                yield instance

    def fresh(self, keys: int, size: int) -> Objects:
        return Objects(f"fresh-{next(self.numbers)}/", keys, size)

    def store(self, objects: Objects) -> None:
        for instance in self.readers if objects not in self.stored else []:
            with instance.alone():
                apply_load(instance.endpoint, "put", objects, 2 if objects.size > MIB else FILL_CONNECTIONS)
                if objects in (SMALL, LARGE) and instance is self.readers[0]:
                    copy_objects(instance, self.nginx, objects)
        self.stored.add(objects)


def idle(arena: Arena) -> Iterator[Reading]:
    for instance in arena.readers:
        with instance.alone():
            time.sleep(2)
            yield Reading("Memory when idle", instance.server.title, "MiB", instance.memory_mib("VmRSS"))


def put_small(arena: Arena) -> Iterator[Reading]:
    for instance in arena.turns(arena.instances):
        yield measure_load(
            instance, "PUT 4 KiB", "put", arena.fresh(200_000, 4096), 32, arena.options.seconds
        )


def put_large(arena: Arena) -> Iterator[Reading]:
    for instance in arena.turns(arena.instances):
        objects = arena.fresh(LARGE.keys, LARGE.size)
        yield measure_load(instance, "PUT 64 MiB", "put", objects, 2, unit=PER_LARGE_OBJECT)
        apply_load(instance.endpoint, "delete", objects, 1)


def read(title: str, work: str, objects: Objects, arena: Arena) -> Iterator[Reading]:
    arena.store(objects)
    connections, unit = (
        (2, PER_LARGE_OBJECT) if (work, objects) == ("get", LARGE) else (32, ("requests/s", 1))
    )
    for instance in arena.turns([*arena.readers, arena.nginx]):
        yield measure_load(instance, title, work, objects, connections, arena.options.seconds, unit)


def copy(title: str, objects: Objects, connections: int, arena: Arena) -> Iterator[Reading]:
    arena.store(objects)
    for instance in arena.turns(arena.readers):
        yield measure_load(instance, title, "copy", objects, connections, arena.options.seconds)


def delete(arena: Arena) -> Iterator[Reading]:
    for instance in arena.turns(arena.readers):
        objects = arena.fresh(DELETED_KEYS, 4096)
        apply_load(instance.endpoint, "put", objects)
        yield measure_load(instance, "DeleteObjects, 1,000 keys", "delete", objects, 2, unit=("keys/s", 1000))


def listing(arena: Arena) -> Iterator[Reading]:
    objects = Objects("listed/", arena.options.listed_keys, 1)
    arena.store(objects)
    among, prefixes = f"among {objects.keys:,} keys", f"LIST {min(objects.keys // 1000, 1000):,} prefixes"
    for instance in arena.turns(arena.readers):
        yield measure_load(instance, f"LIST 1,000 keys {among}", "list", objects, 4, arena.options.seconds)
    # A server may remember what it has listed.
    for instance in arena.readers:
        with instance.alone():
            yield measure_load(instance, f"{prefixes} {among}, first time", "list-folders", objects, 1, 0)
    for instance in arena.turns(arena.readers):
        yield measure_load(instance, f"{prefixes} {among}", "list-folders", objects, 4, arena.options.seconds)


def multipart(client: str, arena: Arena) -> Iterator[Reading]:
    for instance in arena.turns(arena.readers):
        yield from transfer(instance, client, arena.options.dir)


WORKS: dict[str, Callable[[Arena], Iterator[Reading]]] = {
    "idle": idle,
    "put": put_small,
    "get": partial(read, "GET 4 KiB", "get", SMALL),
    "head": partial(read, "HEAD", "head", SMALL),
    "range": partial(read, "GET a range of 64 KiB", "range", LARGE),
    "put-large": put_large,
    "get-large": partial(read, "GET 64 MiB", "get", LARGE),
    **{client: partial(multipart, client) for client in CLIENTS},
    "copy": partial(copy, "Copy 4 KiB", SMALL, 32),
    "copy-large": partial(copy, "Copy 8 MiB", MEDIUM, 4),
    "delete": delete,
    "list": listing,
}


def measure(options: Options) -> Iterator[Reading]:
    servers = sorted((SERVERS[name] for name in options.servers), key=lambda server: server.title != OURS)
    with ExitStack() as running:
        instances = [running.enter_context(started(server, options.dir)) for server in servers]
        arena = Arena(options, instances, running.enter_context(launched(NGINX, options.dir)))
        for work in options.works:
            yield from WORKS[work](arena)
