"""A table that loads go to, which need not exist yet."""

import re
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import requests
from pyiceberg.table import Table as IcebergTable

from harness.catalog import TIMEOUT
from harness.protocols import TABLES
from harness.server import COMMAND_TIMEOUT
from harness.tools import nunatak_binary
from harness.waiting import wait_until
from harness.warehouse import NAMESPACE
from ingest.inputs import Records, jsonl
from maintenance.metadata import Json
from maintenance.table import Table

Body = bytes | str | Records
"""Text is sent as UTF-8, and records as JSON Lines."""
Row = tuple[Any, ...]
ONLY_ON_COMMAND = '[maintenance]\nquiet = "24h"'
MAX_SNAPSHOT_AGE = "history.expire.max-snapshot-age-ms"
VERSIONED = {"id": "long", "version": "long", "name": "string"}
KEYED = {"key": "id", "cursor": "version", "delete_column": "gone"}
"""The options for records that `put` and `delete` make."""
COUNTS = ("inserted", "updated", "deleted", "stale")


def put(key: Any, version: Any, name: str) -> Json:
    return {"id": key, "version": version, "name": name, "gone": False}


def delete(key: Any, version: Any) -> Json:
    return {"id": key, "version": version, "gone": True}


def counts(reply: Json) -> dict[str, int]:
    """Those that are not zero."""
    assert reply["records"] == sum(reply[name] for name in COUNTS), reply
    return {name: reply[name] for name in COUNTS if reply[name]}


def names_place(message: str, column: str, line: int) -> bool:
    return bool(re.search(rf"\b{column}\b", message) and re.search(rf"\bline {line}\b", message))


def message_of(reply: requests.Response) -> str:
    """Of a refusal that blames the request."""
    assert 400 <= reply.status_code < 500, f"{reply.status_code} {reply.text}"
    message: str = reply.json()["error"]["message"]
    assert message
    return message


class Target(Table):
    @property
    def url(self) -> str:
        return f"{self.lake.server.url}/_nunatak/v1/tables/{self.full_name}"

    # Loads

    def try_post(
        self,
        body: Body,
        *,
        idempotency_key: str | None = None,
        login: Mapping[str, str] | None = None,
        **options: str,
    ) -> requests.Response:
        """`login` is the headers to send in place of the root user's token."""
        headers = dict(self.lake.rest.headers if login is None else login)
        if idempotency_key is not None:
            headers["Idempotency-Key"] = idempotency_key
        return requests.post(
            f"{self.url}/rows", params=options, data=_encoded(body), headers=headers, timeout=TIMEOUT
        )

    def post(self, body: Body, **options: Any) -> Any:
        reply = self.try_post(body, **options)
        assert reply.status_code == 200, reply.text
        return reply.json()

    def upsert(self, *records: Json, **options: Any) -> dict[str, int]:
        return counts(self.post(records, **KEYED | options))

    def refuse(self, body: Body, **options: Any) -> str:
        """The cause of a load that must fail and leave no trace."""
        with self.unchanged():
            return message_of(self.try_post(body, **options))

    def run(self, source: Path | str, *flags: str, stdin: Body = b"") -> subprocess.CompletedProcess[bytes]:
        """`nunatak ingest`, which may fail."""
        server = self.lake.server
        return subprocess.run(
            [nunatak_binary(), "ingest", source, self.full_name, *flags],
            env=server.client_env() | server.env | {"NUNATAK_URL": server.url},
            input=_encoded(stdin),
            capture_output=True,
            timeout=COMMAND_TIMEOUT,
        )

    def try_publish(self, branch: str, login: Mapping[str, str] | None = None) -> requests.Response:
        headers = self.lake.rest.headers if login is None else login
        return requests.post(f"{self.url}/publish", json={"branch": branch}, headers=headers, timeout=TIMEOUT)

    # Looks

    def exists(self) -> bool:
        return self._metadata_file() is not None

    def iceberg(self) -> IcebergTable:
        table: IcebergTable = self.lake.catalog.load_table((NAMESPACE, self.name))
        return table

    def arrow(self, ref: str = "main") -> pa.Table:
        table = self.iceberg()
        return (table.scan() if ref == "main" else table.scan().use_ref(ref)).to_arrow()

    def tuples(self, ref: str = "main") -> list[Row]:
        """As PyIceberg reads them, in order."""
        return _ordered([tuple(row.values()) for row in self.arrow(ref).to_pylist()])

    def agreed(self) -> list[Row]:
        """The rows, on which PyIceberg and DuckDB must agree."""
        rows = self.tuples()
        assert _ordered(self.query("SELECT * FROM {table}")) == rows
        return rows

    def column(self, name: str) -> list[Any]:
        """In the order of `id`."""
        return list(self.arrow().sort_by("id")[name].to_pylist())

    def types(self) -> dict[str, str]:
        return {field.name: str(field.field_type) for field in self.iceberg().schema().fields}

    def required(self) -> list[str]:
        return [field["name"] for field in self.load().schema()["fields"] if field["required"]]

    @contextmanager
    def unchanged(self) -> Iterator[None]:
        """The table must keep its metadata file, or stay missing, and its bucket must gain no object."""
        bucket = f"s3://{self.lake.name}"
        file, objects = self._metadata_file(), self.lake.stored_under(bucket)
        yield
        assert self._metadata_file() == file
        wait_until(lambda: self.lake.stored_under(bucket) <= objects, "stray files to go", timeout=10)

    # Maintenance

    def compact_and_expire(self) -> None:
        """Leaves one snapshot and no delete file."""
        self.set_properties({MAX_SNAPSHOT_AGE: "1"})

        def is_done() -> bool:
            self.maintain()
            return len(self.load().snapshots) == 1

        wait_until(is_done, "the snapshots to expire", timeout=10, interval=0.01)
        # Left in place, the age would have expiry commit in the background during later tests.
        self.update({"action": "remove-properties", "removals": [MAX_SNAPSHOT_AGE]})
        assert self.delete_files() == []

    def crash(self) -> None:
        self.lake.server.kill()
        self.lake.server.start()

    def _metadata_file(self) -> str | None:
        reply = self.lake.rest.send("GET", f"{TABLES}/{self.name}")
        return None if reply.status_code == 404 else str(reply.json()["metadata-location"])


def _encoded(body: Body) -> bytes:
    if isinstance(body, str):
        return body.encode()
    return body if isinstance(body, bytes) else jsonl(body)


def _ordered(rows: list[Row]) -> list[Row]:
    return sorted(rows, key=lambda row: [(value is None, value) for value in row])
