"""Clients that race on a few keys and table pointers through any endpoints, while a nemesis does harm."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from random import Random
from threading import Event
from typing import Any

from catalog_bench.table_files import SCHEMA
from crashes import snapshots
from crashes.client import CUT_OFF, Client, UnexpectedAnswer, json_of, succeeded
from crashes.history import EMPTY, Operation
from crashes.objects import BUCKET, FILE, etag
from harness.server import Server
from harness.waiting import wait_until
from wire.messages import Response

# Causes one fault, and mends it.
Nemesis = Callable[[Random], None]

# A compaction would move a pointer unasked.
CONFIG = '[maintenance]\nquiet = "24h"\n'
RACERS = 6
KEYS = 3
# Each operation with no answer widens the checker's search, so registers are replaced before they have many.
GENERATION = 600
TABLES = "namespaces/races/tables"


def keys_of(generation: int) -> list[str]:
    return [f"{generation}-{n}" for n in range(KEYS)]


class Racer:
    """Values are unique: ETags of random bodies, and random snapshot ids."""

    def __init__(self, history: list[Operation], random: Random) -> None:
        self._history = history
        self._random = random
        self._seen: dict[str, str] = {}

    def step(self, client: Client) -> None:
        generation = len(self._history) // GENERATION
        key = self._random.choice(keys_of(generation))
        match self._random.choice(["get", "get", "list", "put", "delete", "swap", "swap", "load", "commit"]):
            case "get":
                self.get(client, key)
            case "list":
                self.list_keys(client, generation)
            case "put":
                self.put(client, key, None)
            case "swap":
                self.put(client, key, self._seen.get(key, EMPTY))
            case "delete":
                operation = self._begin(Operation(key, "write", EMPTY, time.monotonic_ns()))
                self._finish(operation, client.s3("DELETE", f"/{BUCKET}/{key}"))
            case "load":
                self.load(client, generation)
            case _:
                self.commit(client, generation)

    def get(self, client: Client, key: str) -> None:
        start, reply = time.monotonic_ns(), client.s3("GET", f"/{BUCKET}/{key}")
        self._saw(start, {key: EMPTY if reply.status == 404 else etag(succeeded(reply).body)})

    def list_keys(self, client: Client, generation: int) -> None:
        """Counts as a read of each key, since S3 does not make a listing one snapshot."""
        start, reply = time.monotonic_ns(), client.s3("GET", f"/{BUCKET}?list-type=2&prefix={generation}-")
        listed = zip(succeeded(reply).texts("Contents/Key"), reply.texts("Contents/ETag"), strict=True)
        self._saw(start, dict.fromkeys(keys_of(generation), EMPTY) | dict(listed))

    def put(self, client: Client, key: str, expected: str | None) -> None:
        body = self._random.randbytes(FILE.start if self._random.random() < 0.1 else 16)
        operation, headers = Operation(key, "write", etag(body), time.monotonic_ns()), {}
        if expected is not None:
            operation.kind, operation.expected = "swap", expected
            headers = {"if-match": expected} if expected else {"if-none-match": "*"}
        self._begin(operation)
        refusals = () if expected is None else (404, 412) if expected else (412,)
        self._finish(operation, client.s3("PUT", f"/{BUCKET}/{key}", body, headers), refusals)

    def load(self, client: Client, generation: int) -> Any:
        """Gives the metadata, or None if the table is not there yet."""
        start, reply = time.monotonic_ns(), client.rest("GET", f"{TABLES}/t{generation}?snapshots=refs")
        metadata = None if reply.status == 404 else json_of(reply)["metadata"]
        self._saw(start, {f"t{generation}": _pointer(metadata)})
        return metadata

    def commit(self, client: Client, generation: int) -> None:
        name = f"t{generation}"
        if (metadata := self.load(client, generation)) is None:
            table = {"name": name, "schema": SCHEMA, "properties": {"nunatak.merge-appends": "false"}}
            if (reply := client.rest("POST", TABLES, table)).status != 409:
                succeeded(reply)
            return
        snapshot_id = self._random.getrandbits(63)
        request = snapshots.append(client, metadata, snapshot_id, None)
        operation = Operation(
            name, "swap", str(snapshot_id), time.monotonic_ns(), expected=_pointer(metadata)
        )
        self._begin(operation)
        self._finish(operation, client.rest("POST", f"{TABLES}/{name}?snapshots=refs", request), (409,))

    def _saw(self, start: int, values: dict[str, str]) -> None:
        end = time.monotonic_ns()
        self._history += [Operation(name, "read", values[name], start, end, outcome="ok") for name in values]
        self._seen |= values

    def _begin(self, operation: Operation) -> Operation:
        self._history.append(operation)
        return operation

    def _finish(self, operation: Operation, reply: Response, refusals: Sequence[int] = ()) -> None:
        operation.end = time.monotonic_ns()
        if reply.status in refusals:
            operation.outcome = "refused"
        else:
            succeeded(reply)
            operation.outcome = "ok"
            self._seen[operation.register] = operation.value


def _pointer(metadata: Any) -> str:
    head = metadata and snapshots.head_of(metadata)
    return str(head["snapshot-id"]) if head else EMPTY


def race(endpoints: Sequence[Server], nemesis: Nemesis, faults: int, seed: int) -> list[Operation]:
    """The clients must get answers between any two faults. At the end every register is read once more."""
    history: list[Operation] = []
    random, ending = Random(seed), Event()

    def run(random: Random) -> None:
        racer = Racer(history, random)
        while not ending.is_set():
            try:
                with Client(random.choice(endpoints)) as client:
                    for _ in range(20):
                        racer.step(client)
            except (*CUT_OFF, UnexpectedAnswer) as error:
                if isinstance(error, UnexpectedAnswer) and error.reply.status < 500:
                    raise
                ending.wait(0.05)

    def make_progress() -> None:
        start, needed = len(history), random.randrange(100, 500)

        def has_progressed() -> bool:
            answered = sum(operation.outcome == "ok" for operation in history[start:])
            return answered >= needed or any(task.done() for task in tasks)

        wait_until(has_progressed, "answers", interval=0.01)

    with Client(endpoints[0]) as client:
        succeeded(client.s3("PUT", f"/{BUCKET}"))
        succeeded(client.rest("POST", "namespaces", {"namespace": ["races"]}))
    with ThreadPoolExecutor(RACERS) as pool:
        tasks = [pool.submit(run, Random(random.random())) for _ in range(RACERS)]
        try:
            for _ in range(faults):
                make_progress()
                nemesis(random)
            make_progress()
        finally:
            ending.set()
    for task in tasks:
        task.result()
    with Client(endpoints[-1]) as client:
        reader = Racer(history, random)
        for generation in range(len(history) // GENERATION + 1):
            reader.list_keys(client, generation)
            reader.load(client, generation)
    return history


def summary(history: Sequence[Operation]) -> str:
    refused, unknown = (sum(each.outcome == kind for each in history) for kind in ("refused", "unknown"))
    return f"{len(history)} operations, of which {refused} lost a race and {unknown} got no answer"
