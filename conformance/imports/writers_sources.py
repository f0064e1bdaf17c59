"""A bucket of files that other programs wrote, and the table that they are imported into."""

import io
import json
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.conversions import from_bytes
from pyiceberg.manifest import DataFile
from pyiceberg.table import Table

from harness.table_contents import data_files
from harness.warehouse import NAMESPACE, Warehouse


def parquet(rows: Any, **options: Any) -> bytes:
    """`rows` is an Arrow table, or a dictionary of columns."""
    written = io.BytesIO()
    pq.write_table(pa.table(rows), written, **options)
    return written.getvalue()


class Sources:
    def __init__(self, lake: Warehouse) -> None:
        self.lake = lake
        self.bucket = f"raw-{lake.name}"
        lake.s3.create_bucket(Bucket=self.bucket)

    def put(self, name: str, body: bytes) -> None:
        self.lake.s3.put_object(Bucket=self.bucket, Key=f"in/{name}", Body=body)

    def run(self, *flags: str) -> tuple[int, int, int]:
        """How many files the import took in place, rewrote and rejected."""
        source = f"s3://{self.bucket}/in/"
        result = self.lake.server.cli("import", source, self.lake.full_name(), *flags, "--json", check=False)
        summary = json.loads(result.stdout or "{}")
        if not summary or (result.returncode != 0) != (summary["rejected"] > 0):
            raise RuntimeError(f"the import exited with {result.returncode}: {result.stdout} {result.stderr}")
        return summary["imported"], summary["rewritten"], summary["rejected"]

    def rejected(self, detail: str = "kind") -> dict[str, str]:
        listed = self.lake.server.cli_json("import", "--rejected", self.lake.full_name())
        return {self._name(item["path"]): item[detail] for item in listed}

    def table(self) -> Table:
        table: Table = self.lake.catalog.load_table((NAMESPACE, "events"))
        return table

    def files(self, row_filter: str = "true") -> dict[str, DataFile]:
        """The files that a scan would open, by name."""
        tasks = self.table().scan(row_filter).plan_files()
        return {self._name(task.file.file_path): task.file for task in tasks}

    def bounds(self, name: str, column: str) -> tuple[Any, Any]:
        file = self.files()[name]
        field: Any = self.table().schema().find_field(column)
        stored = [(side or {}).get(field.field_id) for side in (file.lower_bounds, file.upper_bounds)]
        lower, upper = (None if bound is None else from_bytes(field.field_type, bound) for bound in stored)
        return lower, upper

    def compact(self) -> None:
        """Every source must leave the table."""
        report = self.lake.maintain()
        if any(path.startswith(f"s3://{self.bucket}/") for path in data_files(self.table())):
            raise RuntimeError(f"compaction left files alone: {report}")

    def _name(self, path: str) -> str:
        return path.removeprefix(f"s3://{self.bucket}/in/")
