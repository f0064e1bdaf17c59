"""A server's table bucket, and looks at its tables from outside."""

from typing import Any

import duckdb
from pyiceberg.io import load_file_io
from pyiceberg.manifest import DataFile, DataFileContent
from pyiceberg.table import Table

from harness.duck import duckdb_on_catalog
from harness.protocols import s3_properties
from harness.warehouse import NAMESPACE, Warehouse


class Lake(Warehouse):
    def table(self, name: str) -> Table:
        """With the root user's keys, which also reach files outside the table's location."""
        table: Table = self.catalog.load_table((NAMESPACE, name))
        table.io = load_file_io(s3_properties(self.server), table.metadata_location)
        return table

    def data_files(self, name: str) -> list[DataFile]:
        table = self.table(name)
        snapshot = table.current_snapshot()
        manifests = snapshot.manifests(table.io) if snapshot else []
        files = [entry.data_file for each in manifests for entry in each.fetch_manifest_entry(table.io)]
        return [file for file in files if file.content == DataFileContent.DATA]

    def object_sizes(self) -> dict[str, int]:
        pages = self.s3.get_paginator("list_objects_v2").paginate(Bucket=self.name)
        return {item["Key"]: item["Size"] for page in pages for item in page.get("Contents", [])}

    def duckdb(self) -> duckdb.DuckDBPyConnection:
        """A new connection, in which this bucket's tables go by their own names."""
        connection = duckdb_on_catalog(self.server, self.name)
        connection.execute("SET enable_progress_bar = false")
        connection.execute("SET temp_directory = ?", [str(self.server.root / "duckdb")])
        connection.execute(f"USE lake.{NAMESPACE}")
        return connection

    def query(self, sql: str, *parameters: object) -> list[tuple[Any, ...]]:
        with self.duckdb() as connection:
            return connection.execute(sql, parameters).fetchall()
