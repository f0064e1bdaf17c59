"""Random upserts, applied both to a table and to a dictionary."""

import random
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from ingest.inputs import ENCODERS
from ingest.target import Row, Target, counts
from maintenance.audit import audit_snapshot
from maintenance.manifests import EQUALITY_DELETES
from maintenance.metadata import Json

COLUMNS = {"id": "long", "shop": "string", "version": "long", "kind": "string", "serial": "long"}
OPTIONS = {"key": "shop,id", "cursor": "version", "delete_column": "gone"}
LOADERS = 4
WEIGHTS = {"load": 10, "load_at_once": 3, "maintain": 2, "crash": 1, "ask_engines": 1}
Key = tuple[str, int]


class Winners:
    """The record that holds each key, which may be a delete."""

    def __init__(self) -> None:
        self._records: dict[Key, Json] = {}

    def apply(self, records: Sequence[Json]) -> dict[str, int]:
        """Returns the counts of a load of these records."""
        before, won = self._live(), set()
        for record in records:
            key = (record["shop"], record["id"])
            if key not in self._records or record["version"] >= self._records[key]["version"]:
                self._records[key] = record
                won.add(key)
        after = self._live()
        changed = {
            "inserted": len(after - before),
            "updated": len(won & before & after),
            "deleted": len(before - after),
        }
        outcome = changed | {"stale": len(records) - sum(changed.values())}
        return {name: count for name, count in outcome.items() if count}

    def rows(self) -> list[Row]:
        return sorted(tuple(self._records[key][name] for name in COLUMNS) for key in self._live())

    def _live(self) -> set[Key]:
        return {key for key, record in self._records.items() if not record["gone"]}


class Model:
    """`kind` is the partition, which an update is likely to change. `serial` tells all records apart."""

    def __init__(self, table: Target, seed: str) -> None:
        self.table = table
        self.steps: list[str] = []
        self._winners = Winners()
        self._random = random.Random(seed)
        self._serial = 0

    def step(self, name: str | None = None) -> None:
        name = name or self._random.choices([*WEIGHTS], [*WEIGHTS.values()])[0]
        self.steps.append(name)
        getattr(self, name)()
        assert sorted(tuple(row.values()) for row in self.table.rows()) == self._winners.rows()
        assert all(entry.content != EQUALITY_DELETES for entry in self.table.files())

    def load(self) -> None:
        records = self._records(self._random.randrange(LOADERS))
        reply = self.table.post(self._encoded(records), **OPTIONS)
        assert counts(reply) == self._winners.apply(records)
        if reply["snapshot_id"] is not None:
            metadata = self.table.load()
            audit_snapshot(self.table.reader, metadata, metadata.snapshots[reply["snapshot_id"]])

    def load_at_once(self) -> None:
        loads = [self._records(loader) for loader in range(LOADERS)]
        bodies = [self._encoded(records) for records in loads]
        with ThreadPoolExecutor(LOADERS) as pool:
            replies = list(pool.map(lambda body: self.table.post(body, **OPTIONS), bodies))
        before, totals = len(self._winners.rows()), Counter[str]()
        for records, reply in zip(loads, replies, strict=True):
            assert reply["records"] == len(records)
            totals.update(counts(reply))
            self._winners.apply(records)
        assert totals["inserted"] - totals["deleted"] == len(self._winners.rows()) - before

    def maintain(self) -> None:
        self.table.maintain()

    def crash(self) -> None:
        self.table.crash()

    def ask_engines(self) -> None:
        assert self.table.agreed() == self._winners.rows()

    def _records(self, loader: int) -> list[Json]:
        """Cursors rise slowly, so many are late or tie. Two loaders never tie: their order is unknown."""
        pick, records = self._random, []
        for _ in range(pick.choice([1, 5, 40])):
            self._serial += 1
            record = {
                "id": pick.randrange(-2, 10),
                "shop": pick.choice(["a", "ab", "é"]),
                "version": (len(self.steps) // 3 + pick.randrange(5)) * LOADERS + loader,
                "gone": pick.random() < 0.3,
            }
            values = {"kind": pick.choice(["north", "south", None]), "serial": self._serial}
            records.append(record if record["gone"] else record | values)
        return records

    def _encoded(self, records: Sequence[Json]) -> bytes:
        return ENCODERS[self._random.choice([*ENCODERS])](records)
