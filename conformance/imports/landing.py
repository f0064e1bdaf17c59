"""A bucket of source files, and the commands that import them into the table `sales.events`."""

import io
import json
import subprocess
import uuid
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.table import Table

from harness.duck import duckdb_on_catalog
from harness.table_contents import ids_of, rows_of
from harness.tools import nunatak_binary
from harness.waiting import wait_until
from harness.warehouse import NAMESPACE, Warehouse

COMMAND_TIMEOUT = 120


def parquet(ids: list[Any], **columns: list[Any]) -> bytes:
    written = io.BytesIO()
    pq.write_table(pa.table({"id": ids, **columns}), written)
    return written.getvalue()


def counts(summary: dict[str, Any]) -> dict[str, int]:
    """Those that are not zero."""
    names = ("imported", "rewritten", "rejected", "skipped")
    return {name: summary[name] for name in names if summary[name]}


class Landing:
    def __init__(self, lake: Warehouse) -> None:
        self.lake, self.server, self.s3 = lake, lake.server, lake.s3
        self.bucket = f"raw-{uuid.uuid4().hex[:12]}"
        self.url = f"s3://{self.bucket}/in/"
        self.name = lake.full_name()
        self.s3.create_bucket(Bucket=self.bucket)

    def put(self, key: str, body: bytes) -> None:
        self.s3.put_object(Bucket=self.bucket, Key=f"in/{key}", Body=body)

    def put_each(self, ids: range | list[int]) -> None:
        for value in ids:
            self.put(f"{value}.parquet", parquet([value]))

    def stored(self) -> list[str]:
        listed = self.s3.list_objects_v2(Bucket=self.bucket).get("Contents", [])
        return [item["Key"].removeprefix("in/") for item in listed]

    def command(self, *arguments: str, user: Any = None) -> subprocess.CompletedProcess[str]:
        keys = user or self.server
        env = self.server.client_env() | {
            "NUNATAK_URL": self.server.url,
            "NUNATAK_ACCESS_KEY": keys.access_key,
            "NUNATAK_SECRET_KEY": keys.secret_key,
        }
        command = [str(nunatak_binary()), "import", *arguments]
        return subprocess.run(command, env=env, capture_output=True, text=True, timeout=COMMAND_TIMEOUT)

    def summary(self, *arguments: str, user: Any = None) -> Any:
        """The exit status must say whether a file was rejected."""
        result = self.command(*arguments, "--json", user=user)
        summary = json.loads(result.stdout or "null")
        if summary is None or result.returncode != int(summary["rejected"] > 0):
            raise RuntimeError(f"the import exited with {result.returncode}: {result.stdout} {result.stderr}")
        return summary

    def run(self, *flags: str, source: str | None = None, user: Any = None) -> Any:
        return self.summary(source or self.url, self.name, *flags, user=user)

    def refusal(self, *flags: str, source: str | None = None, user: Any = None) -> str:
        result = self.command(source or self.url, self.name, *flags, user=user)
        if result.returncode != 1 or result.stdout:
            raise RuntimeError(f"the import was not refused: {result.returncode} {result.stdout}")
        return result.stderr

    def rejected(self) -> dict[str, str]:
        listed = self.server.cli_json("import", "--rejected", self.name)
        return {item["path"].removeprefix(self.url): item["kind"] for item in listed}

    def status(self) -> Any:
        return self.server.cli_json("import", "--status", self.name)

    def states(self) -> dict[str, str]:
        return {item["path"].removeprefix(self.url): item["state"] for item in self.status()["sources"]}

    def has_table(self, name: str = "events") -> bool:
        return bool(self.lake.catalog.table_exists((NAMESPACE, name)))

    def table(self, name: str = "events") -> Table:
        table: Table = self.lake.catalog.load_table((NAMESPACE, name))
        return table

    def ids(self) -> list[int]:
        return ids_of(self.table())

    def wait_for(self, ids: range | list[int], name: str = "events") -> None:
        """Until the table has exactly these."""
        wanted = list(ids)
        wait_until(lambda: self.has_table(name) and ids_of(self.table(name)) == wanted, f"the ids {wanted}")

    def rows(self) -> list[dict[str, Any]]:
        """As both PyIceberg and DuckDB read them."""
        rows = rows_of(self.table())
        with duckdb_on_catalog(self.server, self.lake.name) as duck:
            seen = duck.execute("FROM lake.sales.events ORDER BY id").to_arrow_table().to_pylist()
        if seen != rows:
            raise RuntimeError(f"DuckDB read {seen}, and PyIceberg {rows}")
        return rows

    def let_go(self) -> None:
        """Compacts the table, and removes every snapshot from before that."""
        self.lake.maintain()
        table = self.table()
        old = [item.snapshot_id for item in table.snapshots() if item != table.current_snapshot()]
        table.maintenance.expire_snapshots().by_ids(old).commit()
