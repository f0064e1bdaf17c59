"""A table that is written over plain REST, read by our own reader and managed through the command line."""

import subprocess
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Self

from harness.duck import duckdb_on_catalog
from harness.protocols import TABLES
from harness.warehouse import NAMESPACE, Warehouse
from maintenance.change import Change
from maintenance.manifests import DATA, Entry
from maintenance.metadata import Json, Metadata
from maintenance.reader import Reader
from maintenance.store import MissingFileError, Store

ID = 1
"""The field id of every table's first column, `id`."""
EVENTS = {"id": "long", "kind": "string"}
ATTEMPTS = 50


class RefusedError(Exception):
    pass


class Table:
    def __init__(self, lake: Warehouse, name: str = "events") -> None:
        self.lake = lake
        self.name = name
        self.full_name = lake.full_name(name)
        self.store = Store(lake.server)
        self.reader = Reader(self.store)

    @classmethod
    def create(
        cls,
        lake: Warehouse,
        name: str = "events",
        columns: Mapping[str, str] = EVENTS,
        *,
        version: int = 2,
        properties: Mapping[str, str] | None = None,
        location: str | None = None,
    ) -> Self:
        fields = [
            {"id": number, "name": column, "type": kind, "required": number == ID}
            for number, (column, kind) in enumerate(columns.items(), ID)
        ]
        body = {
            "name": name,
            "schema": {"type": "struct", "fields": fields},
            "properties": {"format-version": str(version), **(properties or {})},
        }
        lake.rest.post(TABLES, body | ({"location": location} if location else {}))
        return cls(lake, name)

    def load(self) -> Metadata:
        reply = self.lake.rest.get(f"{TABLES}/{self.name}")
        return Metadata(reply["metadata"], reply["metadata-location"])

    @property
    def location(self) -> str:
        return str(self.load().json["location"])

    # Commits

    def send(self, request: Json) -> Metadata | None:
        """None if another commit came first."""
        reply = self.lake.rest.send("POST", f"{TABLES}/{self.name}", request)
        if reply.status_code == 409:
            return None
        if reply.status_code != 200:
            raise RefusedError(f"{reply.status_code} {reply.text}")
        return Metadata(reply.json()["metadata"], reply.json()["metadata-location"])

    def update(self, *updates: Json) -> Metadata:
        if metadata := self.send({"requirements": [], "updates": updates}):
            return metadata
        raise RefusedError(f"a commit without requirements conflicted: {updates}")

    def change(self, branch: str = "main") -> Change:
        return Change(self.store, self.reader, self.load(), branch)

    def commit(self, write: Callable[[Change], object], branch: str = "main") -> int:
        """Returns the snapshot's id. After a conflict it deletes its files and starts again."""
        for _ in range(ATTEMPTS):
            change = self.change(branch)
            try:
                write(change)
                if self.send(change.request()):
                    return change.snapshot_id
            except MissingFileError:
                if self.load().head(branch) == change.parent:
                    raise
            for path in change.uploads:
                self.store.delete(path)
        raise RefusedError(f"{ATTEMPTS} attempts at a commit conflicted")

    def append(self, rows: Sequence[Json], branch: str = "main", **options: Any) -> int:
        return self.commit(lambda change: change.append(rows, **options), branch)

    def append_each(self, ids: Iterable[int], **columns: Any) -> list[int]:
        return [self.append([{"id": value, **columns}]) for value in ids]

    def append_ids(self, *ids: int, **columns: Any) -> int:
        return self.append([{"id": value, **columns} for value in ids])

    def delete_keys(self, *keys: Json) -> int:
        return self.commit(lambda change: change.delete_keys(keys))

    def delete_positions(self, *ids: int) -> int:
        return self.commit(lambda change: change.delete_rows(change.find(lambda row: row[ID] in ids)))

    def remove_file_of(self, value: int) -> int:
        return self.commit(lambda change: change.remove(change.find(lambda row: row[ID] == value)[0].entry))

    # Changes of metadata alone

    def set_properties(self, properties: Mapping[str, str]) -> None:
        self.update({"action": "set-properties", "updates": properties})

    def set_ref(self, name: str, snapshot_id: int, kind: str = "branch") -> Metadata:
        ref = {"ref-name": name, "type": kind, "snapshot-id": snapshot_id}
        return self.update({"action": "set-snapshot-ref"} | ref)

    def remove_ref(self, name: str) -> None:
        self.update({"action": "remove-snapshot-ref", "ref-name": name})

    def set_columns(self, fields: Sequence[Json], identifiers: Sequence[int] = ()) -> None:
        schema = {"type": "struct", "fields": fields, "identifier-field-ids": identifiers}
        self.update(
            {"action": "add-schema", "schema": schema}, {"action": "set-current-schema", "schema-id": -1}
        )

    def add_column(self, name: str, kind: str, default: Any = None) -> None:
        metadata = self.load()
        field = {"id": metadata.json["last-column-id"] + 1, "name": name, "type": kind, "required": False}
        defaults = {} if default is None else {"initial-default": default, "write-default": default}
        self.set_columns([*metadata.schema()["fields"], field | defaults])

    def alter_column(self, column: str, **changes: Any) -> None:
        fields = self.load().schema()["fields"]
        self.set_columns([field | changes if field["name"] == column else field for field in fields])

    def drop_column(self, name: str) -> None:
        self.set_columns([field for field in self.load().schema()["fields"] if field["name"] != name])

    def partition_by(self, **transforms: str) -> None:
        """As in `partition_by(kind="identity", id="bucket[4]")`."""
        metadata, fields = self.load(), []
        specs = metadata.json["partition-specs"]
        known = {field["name"]: field["field-id"] for spec in specs for field in spec["fields"]}
        for source, transform in metadata.by_id(transforms).items():
            name = f"{transform.replace('[', '_').rstrip(']')}_of_{source}"
            number = known.setdefault(name, max(known.values(), default=999) + 1)
            fields.append({"source-id": source, "field-id": number, "name": name, "transform": transform})
        self.update(
            {"action": "add-spec", "spec": {"fields": fields}}, {"action": "set-default-spec", "spec-id": -1}
        )

    def sort_by(self, nulls: str = "nulls-first", **directions: str) -> None:
        """As in `sort_by(kind="asc", id="desc")`."""
        fields = [
            {"source-id": source, "transform": "identity", "direction": direction, "null-order": nulls}
            for source, direction in self.load().by_id(directions).items()
        ]
        self.update(
            {"action": "add-sort-order", "sort-order": {"order-id": int(bool(fields)), "fields": fields}},
            {"action": "set-default-sort-order", "sort-order-id": -1},
        )

    # Reads

    def read(self, look: Callable[[Metadata], Any]) -> Any:
        """Looks again if maintenance moved the table on and deleted a file meanwhile."""
        while True:
            metadata = self.load()
            try:
                return look(metadata)
            except MissingFileError:
                if self.load().file == metadata.file:
                    raise

    def rows(self, at: str | int = "main") -> list[Json]:
        """Of a ref or a snapshot, in the current schema and in the order of `id`."""

        def look(metadata: Metadata) -> list[Json]:
            snapshot = metadata.head(at) if isinstance(at, str) else metadata.snapshots[at]
            fields, rows = metadata.schema()["fields"], self.reader.rows(metadata, snapshot)
            return [{field["name"]: row.values[field["id"]] for field in fields} for row in rows]

        return sorted(self.read(look), key=lambda row: row["id"])

    def ids(self, at: str | int = "main") -> list[int]:
        return [row["id"] for row in self.rows(at)]

    def files(self) -> list[Entry]:
        return list(self.read(lambda metadata: self.reader.files(metadata.head())))

    def data_files(self) -> list[Entry]:
        return [entry for entry in self.files() if entry.content == DATA]

    def delete_files(self) -> list[Entry]:
        return [entry for entry in self.files() if entry.content != DATA]

    def reachable(self) -> set[str]:
        """Every file that the table needs, but for statistics."""
        metadata = self.load()
        logged = {entry["metadata-file"] for entry in metadata.json.get("metadata-log", [])}
        return logged.union([metadata.file], *map(self.reader.reachable, metadata.snapshots.values()))

    def stored(self) -> set[str]:
        return self.lake.stored_under(self.location)

    def missing(self) -> set[str]:
        """The files that it needs and lacks, at a moment when no commit lands."""
        while True:
            before = self.load().file
            missing = self.read(lambda _: self.reachable() - self.stored())
            if self.load().file == before:
                return set(missing)

    def query(self, sql: str) -> list[tuple[Any, ...]]:
        """DuckDB's answer. `{table}` stands for this table."""
        with duckdb_on_catalog(self.lake.server, self.lake.name) as duck:
            return duck.execute(sql.format(table=f"lake.{NAMESPACE}.{self.name}")).fetchall()

    # The command line

    def command(self, name: str, *arguments: object) -> Any:
        return self.lake.server.cli_json("table", name, self.full_name, *map(str, arguments))

    def attempt(self, name: str, *arguments: object) -> subprocess.CompletedProcess[str]:
        """For a command that may fail."""
        return self.lake.server.cli(
            "table", name, self.full_name, *map(str, arguments), "--json", check=False
        )

    def refusal(self, name: str, *arguments: object) -> str:
        """What a command that must fail gives as the cause."""
        result = self.attempt(name, *arguments)
        assert (result.returncode, result.stdout) == (1, ""), result
        return result.stderr

    def maintain(self) -> Any:
        return self.lake.maintain(self.name)
