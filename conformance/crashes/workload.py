"""Concurrent writers of objects, uploads, namespaces and tables, beside the server's own jobs."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import chain
from random import Random
from threading import Event

from crashes.client import CUT_OFF, Client, succeeded
from crashes.objects import BUCKET, FILE, INLINE, SMALL, Bucket, Object, Upload
from crashes.subject import ABSENT, Fact, Lost, Subject
from crashes.tables import Namespace, Renamed, Table
from harness.server import Server
from harness.waiting import wait_until

# Compaction, expiry, moves and collection all run within a second of the write that calls for them.
BUSY_CONFIG = '[storage]\ngrace = "100ms"\n[maintenance]\nquiet = "20ms"\n'
BUSY_ENV = {"NUNATAK_DAY": "200ms"}
# sled keeps a page of over 128 KiB in a file of its own.
LARGE_ROW = range(40_000, 60_000)


class Workload:
    """Each writer has subjects of its own. `bulk` adds large uploads, and bodies that fill the journal."""

    def __init__(self, seed: int, *, bulk: bool = False) -> None:
        self._random = Random(seed)
        namespaces = [Namespace(f"space{n}", LARGE_ROW) for n in range(6)]
        self._foundations: list[Subject] = [Bucket(BUCKET), *namespaces]
        self.tables = [Table("space0", "first"), Table("space5", "second")]
        self.bulk = [Object(f"bulk-{n}", INLINE, ["STANDARD"]) for n in range(40 * bulk)]
        self._writers: list[list[Subject]] = [
            [Object(f"small-{n}", SMALL) for n in range(12)],
            [*(Object(f"file-{n}", FILE) for n in range(5)), Object("inline", INLINE)],
            [Upload("one-part", 1), *([Upload("two-parts", 2)] * bulk), Object("beside", SMALL)],
            [*namespaces, *[Renamed("wanderer", ("space1", "space4"))] * 3],
            list(self.tables),
        ]
        self.subjects = list(dict.fromkeys(chain(self._foundations, *self._writers, self.bulk)))

    @property
    def acknowledged(self) -> int:
        return sum(subject.acknowledged for subject in self.subjects)

    def prepare(self, server: Server) -> None:
        with Client(server) as client:
            for subject in self._foundations:
                subject.change(client, self._random)

    @contextmanager
    def running(self, server: Server, pause: float) -> Iterator[Callable[[Callable[[], bool]], None]]:
        """Writes until the block ends, which must kill the server. Gives a way to wait for a condition."""
        ending = Event()

        def write(subjects: list[Subject], random: Random, pause: float) -> None:
            with Client(server) as client:
                started.append(client)
                try:
                    while not ending.wait(pause):
                        random.choice(subjects).change(client, random)
                except CUT_OFF:
                    # Unless the server is being killed, it has dropped a connection by itself.
                    if not ending.wait(10):
                        raise

        def wait_for(condition: Callable[[], bool]) -> None:
            def is_over() -> bool:
                return condition() or any(task.done() for task in tasks)

            wait_until(is_over, "the writers", timeout=600, interval=0.01)

        paced = [(subjects, pause) for subjects in self._writers]
        paced += [(list(self.bulk[n::2]), 0) for n in range(2) if self.bulk]
        started: list[Client] = []
        with ThreadPoolExecutor(len(paced)) as pool:
            tasks = [pool.submit(write, each, Random(self._random.random()), gap) for each, gap in paced]
            try:
                wait_for(lambda: len(started) == len(tasks))
                yield wait_for
            finally:
                ending.set()
        for task in tasks:
            task.result()

    def check(self, server: Server, was_sent: Callable[[str], bool] = lambda _: True) -> list[Fact]:
        """Reads every subject, and requires the listing to agree with the reads."""
        with Client(server) as client:
            facts = [subject.check(client, was_sent) for subject in self.subjects]
            listing = client.s3("GET", f"/{BUCKET}")
        listed = set() if listing.status == 404 else set(succeeded(listing).texts("Contents/Key"))
        for subject, fact in zip(self.subjects, facts, strict=True):
            if isinstance(subject, Object) and (subject.key in listed) == (fact.value is ABSENT):
                raise Lost(f"the listing disagrees with {subject.name} being {fact.value}")
        return facts

    def settle(self, server: Server) -> None:
        """Checks, and holds the server to what it has shown."""
        for subject, fact in zip(self.subjects, self.check(server), strict=True):
            subject.facts.append(fact)
