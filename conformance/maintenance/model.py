"""Takes random steps on a table, and keeps beside it the rows that each snapshot must hold."""

import random
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import requests

from harness.catalog import TIMEOUT
from maintenance.audit import audit_snapshot
from maintenance.change import Change
from maintenance.metadata import Json, Metadata, Values
from maintenance.store import MissingFileError
from maintenance.table import ID, RefusedError, Table

COLUMNS = {"id": "long", "serial": "long", "kind": "string", "amount": "int"}
SERIAL, KIND, AMOUNT = 2, 3, 4
"""`serial` is different in every row that is ever written, so it tells versions of one `id` apart."""
KINDS = ["ice", "rock", "a/b c", None]
SPECS: list[dict[str, str]] = [
    {},
    {"kind": "identity"},
    {"id": "bucket[2]"},
    {"kind": "truncate[1]", "id": "truncate[50]"},
]
ORDERS: list[dict[str, str]] = [{}, {"id": "desc"}, {"kind": "asc", "serial": "desc"}]
WEIGHTS = {
    "append": 8,
    "delete_by_position": 3,
    "delete_by_key": 2,
    "delete_by_value": 1,
    "delete_in_partition": 2,
    "copy_on_write": 1,
    "upsert": 3,
    "change_schema": 3,
    "change_spec": 2,
    "change_order": 1,
    "add_ref": 2,
    "remove_ref": 1,
    "roll_back": 1,
    "maintain": 4,
    "idle": 1,
    "crash": 1,
    "crash_in_maintenance": 2,
}


class Model:
    """`orphan_life` is the least time, in seconds, that the server gives an upload to be committed."""

    def __init__(self, table: Table, seed: str, orphan_life: float) -> None:
        self.table = table
        self.steps: list[str] = []
        self.made_by_server: set[int] = set()
        self._random = random.Random(seed)
        self._orphan_life = orphan_life
        self._serial = 0
        self._branches: dict[str, list[Values]] = {"main": []}
        self._tags: dict[str, int] = {}
        self._snapshots: dict[int, list[Values]] = {}
        self._lineage: dict[int, tuple[int, int | None]] = {}
        self._verified: set[tuple[int, str]] = set()

    def step(self, name: str | None = None) -> None:
        name = name or self._random.choices(list(WEIGHTS), list(WEIGHTS.values()))[0]
        self.steps.append(name)
        getattr(self, f"_{name}")()
        self.check()

    def current_rows(self) -> list[tuple[Any, ...]]:
        """Of main, in the current schema and in the order of `serial`."""
        rows = sorted(self._branches["main"], key=lambda row: row[SERIAL])
        schema = self.table.load().schema()
        return [_project(row, schema) for row in rows]

    # Checks

    def check(self) -> None:
        metadata = self.table.load()
        self._adopt(metadata)
        stored = self.table.stored()
        for number, snapshot in metadata.snapshots.items():
            try:
                if missing := self.table.reader.reachable(snapshot) - stored:
                    raise MissingFileError(missing)
                self._check_snapshot(metadata, snapshot)
            except MissingFileError:
                if number in self.table.load().snapshots:
                    raise
        assert metadata.refs.keys() | {"main"} == self._branches.keys() | self._tags.keys()
        for name, number in metadata.refs.items():
            if name in self._tags:
                assert number == self._tags[name], f"the tag {name} moved"
            else:
                assert self._snapshots[number] == self._branches[name], f"the branch {name} moved"

    def _check_snapshot(self, metadata: Metadata, snapshot: Json) -> None:
        version = (snapshot["snapshot-id"], snapshot["manifest-list"])
        if version in self._verified:
            return
        schema = metadata.schema(snapshot["schema-id"])
        rows = list(self.table.reader.rows(metadata, snapshot))
        seen = Counter(_project(row.values, schema) for row in rows)
        expected = Counter(_project(row, schema) for row in self._snapshots[snapshot["snapshot-id"]])
        assert seen == expected, f"lost {expected - seen} and gained {seen - expected} in {snapshot}"
        audit_snapshot(self.table.reader, metadata, snapshot)
        if metadata.version == 3:
            for row in rows:
                first_seen = self._lineage.setdefault(row.values[SERIAL], row.lineage)
                assert row.lineage == first_seen, f"the lineage of {row.values} changed in {snapshot}"
            assert len({row.lineage[0] for row in rows}) == len(rows), f"row ids repeat in {snapshot}"
        self._verified.add(version)

    def _adopt(self, metadata: Metadata) -> None:
        """The server's snapshots hold their parents' rows. A parent that expired unseen was main's head."""
        for number, snapshot in metadata.snapshots.items():
            if number not in self._snapshots:
                assert snapshot["summary"]["operation"] == "replace", snapshot
                self._snapshots[number] = self._snapshots.get(
                    snapshot["parent-snapshot-id"], self._branches["main"]
                )
                self.made_by_server.add(number)

    # Steps that change rows

    def _append(self) -> None:
        self._write(self._branch(), lambda change: None, lambda row: False, self._new_rows())

    def _delete_by_position(self) -> None:
        branch, gone = self._victims(SERIAL)
        if gone:
            self._write(branch, lambda change: change.delete_rows(change.find(gone.hold)), gone.hold)

    def _delete_by_key(self) -> None:
        branch, gone = self._victims(ID)
        if gone:
            self._write(branch, lambda change: change.delete_keys(gone.keys("id")), gone.hold)

    def _delete_by_value(self) -> None:
        """On two columns, either of which may be null, and one of which may be widened later."""
        key = {"kind": self._random.choice(KINDS), "amount": self._amount()}
        self._write(
            self._branch(),
            lambda change: change.delete_keys([key]),
            lambda row: (row[KIND], row[AMOUNT]) == (key["kind"], key["amount"]),
        )

    def _delete_in_partition(self) -> None:
        def write(change: Change) -> None:
            for row in change.find(gone.hold):
                change.delete_keys([{"id": row.values[ID]}], beside=row.entry)

        branch, gone = self._victims(ID)
        if gone:
            self._write(branch, write, gone.hold)

    def _upsert(self) -> None:
        branch, gone = self._victims(ID)
        if gone:
            rows = [self._new_row() | key for key in gone.keys("id")]
            self._write(branch, lambda change: change.delete_keys(gone.keys("id")), gone.hold, rows)

    def _copy_on_write(self) -> None:
        """Replaces whichever file holds a chosen row by one new row."""
        branch, chosen = self._victims(SERIAL)
        gone = _Victims(SERIAL, [])

        def write(change: Change) -> None:
            entry = change.find(chosen.hold)[0].entry
            gone.values = [row.values[SERIAL] for row in change.find(bool) if row.entry == entry]
            change.remove(entry)

        if chosen:
            self._write(branch, write, gone.hold, [self._new_row()])

    def _write(
        self,
        branch: str,
        delete: Callable[[Change], None],
        is_deleted: Callable[[Values], bool],
        new_rows: list[Json] | None = None,
    ) -> None:
        def write(change: Change) -> None:
            self._adopt(change.metadata)
            delete(change)
            change.append(new_rows or [])

        started = time.monotonic()
        try:
            number = self.table.commit(write, branch)
        except RefusedError:
            if time.monotonic() - started < self._orphan_life:
                raise
            return
        metadata = self.table.load()
        kept = [row for row in self._branches[branch] if not is_deleted(row)]
        self._snapshots[number] = self._branches[branch] = kept + [
            metadata.by_id(row) for row in new_rows or []
        ]

    # Steps that change metadata

    def _change_schema(self) -> None:
        metadata = self.table.load()
        extras = [field["name"] for field in metadata.schema()["fields"] if field["id"] > AMOUNT]
        unused = self._random.choice(
            [name for name in "abcdefghijklmnopqrstuvwxyz" if name not in extras][:2]
        )
        match self._random.choice(["add", "widen", *(["rename", "drop"] if extras else [])]):
            case "rename":
                self.table.alter_column(self._random.choice(extras), name=unused)
            case "drop":
                self.table.drop_column(self._random.choice(extras))
            case "widen" if metadata.columns[AMOUNT]["type"] == "int":
                self.table.alter_column("amount", type="long")
            case _:
                default = self._random.choice([None, 7]) if metadata.version == 3 else None
                self.table.add_column(unused, "long", default)

    def _change_spec(self) -> None:
        self.table.partition_by(**self._random.choice(SPECS))

    def _change_order(self) -> None:
        order = self._random.choice(ORDERS)
        self.table.lake.configure("icebergCompaction", self.table.name, strategy="auto")
        self.table.sort_by(**order)
        if order:
            strategy = self._random.choice(["auto", "binpack", "sort", "z-order"])
            self.table.lake.configure("icebergCompaction", self.table.name, strategy=strategy)

    def _add_ref(self) -> None:
        kind = self._random.choice(["tag", "branch"])
        name = f"{kind}_{len(self.steps)}"
        if number := self._point(name, kind):
            if kind == "tag":
                self._tags[name] = number
            else:
                self._branches[name] = self._snapshots[number]

    def _remove_ref(self) -> None:
        if names := sorted((self._branches.keys() | self._tags.keys()) - {"main"}):
            name = self._random.choice(names)
            self.table.remove_ref(name)
            self._branches.pop(name, None)
            self._tags.pop(name, None)

    def _roll_back(self) -> None:
        if number := self._point("main", "branch"):
            self._branches["main"] = self._snapshots[number]

    def _point(self, name: str, kind: str) -> int | None:
        """Sets a ref to any snapshot, unless that expires first."""
        metadata, place = self.table.load(), self._random.random()
        self._adopt(metadata)
        if not metadata.snapshots:
            return None
        number = list(metadata.snapshots)[int(place * len(metadata.snapshots))]
        try:
            self._adopt(self.table.set_ref(name, number, kind))
        except RefusedError:
            if number in self.table.load().snapshots:
                raise
            return None
        return number

    # Steps of the server

    def _maintain(self) -> None:
        self.table.maintain()

    def _idle(self) -> None:
        time.sleep(0.2)

    def _crash(self) -> None:
        self.table.lake.server.kill()
        self.table.lake.server.start()

    def _crash_in_maintenance(self) -> None:
        """Calls the route itself, because the command takes longer to start than a small job to finish."""
        lake = self.table.lake
        url = f"{lake.server.url}/_nunatak/v1/tables/{self.table.full_name}/maintain"
        with ThreadPoolExecutor(1) as pool:
            reply = pool.submit(requests.post, url, headers=lake.rest.headers, timeout=TIMEOUT)
            time.sleep(0.002 * 20 ** self._random.random())
            lake.server.kill()
            with suppress(requests.ConnectionError, requests.exceptions.ChunkedEncodingError):
                assert reply.result().ok, reply.result().text
        lake.server.start()

    # Choices

    def _branch(self) -> str:
        return self._random.choice(["main"] * 2 * len(self._branches) + list(self._branches))

    def _victims(self, column: int) -> tuple[str, "_Victims"]:
        branch = self._branch()
        rows = self._branches[branch]
        chosen = self._random.sample(rows, min(len(rows), self._random.randint(1, 3)))
        return branch, _Victims(column, [row[column] for row in chosen])

    def _amount(self) -> int | None:
        return self._random.choice([None, -1, 5])

    def _new_rows(self) -> list[Json]:
        return [self._new_row() for _ in range(self._random.randint(1, 8))]

    def _new_row(self) -> Json:
        self._serial += 1
        fields = self.table.load().schema()["fields"]
        extras = {field["name"]: self._amount() for field in fields if field["id"] >= AMOUNT}
        return {"id": self._serial, "serial": self._serial, "kind": self._random.choice(KINDS)} | extras


class _Victims:
    """The rows that have one of some values in a column."""

    def __init__(self, column: int, values: list[int]) -> None:
        self.column = column
        self.values = values

    def __bool__(self) -> bool:
        return bool(self.values)

    def hold(self, row: Values) -> bool:
        return row[self.column] in self.values

    def keys(self, name: str) -> list[Json]:
        return [{name: value} for value in self.values]


def _project(row: Values, schema: Json) -> tuple[Any, ...]:
    return tuple(row.get(field["id"], field.get("initial-default")) for field in schema["fields"])
