"""A fresh table bucket with one namespace, seen through each of the server's front ends."""

import uuid
from typing import Any

import pyarrow as pa
from pyiceberg.schema import Schema
from pyiceberg.table import Table
from pyiceberg.types import LongType, NestedField, StringType

from harness.catalog import PlainRest, pyiceberg_catalog
from harness.server import Server

NAMESPACE = "sales"
EVENTS = Schema(NestedField(1, "id", LongType()), NestedField(2, "kind", StringType()))


class Warehouse:
    def __init__(self, server: Server) -> None:
        self.server = server
        self.name = f"lake-{uuid.uuid4().hex[:12]}"
        self.s3 = server.client("s3")
        self.s3tables = server.client("s3tables")
        self.arn = self.s3tables.create_table_bucket(name=self.name)["arn"]
        self.rest = PlainRest(server, self.name)
        self.catalog = pyiceberg_catalog(server, self.name)
        self.catalog.create_namespace(NAMESPACE)

    def create_table(
        self, name: str = "events", schema: Schema | pa.Schema = EVENTS, **options: Any
    ) -> Table:
        table: Table = self.catalog.create_table((NAMESPACE, name), schema, **options)
        return table

    def address(self, name: str = "events") -> dict[str, str]:
        """The arguments that name a table in an S3 Tables call."""
        return {"tableBucketARN": self.arn, "namespace": NAMESPACE, "name": name}

    def full_name(self, name: str = "events") -> str:
        """What the `nunatak table` commands call a table."""
        return f"{self.name}.{NAMESPACE}.{name}"

    def maintain(self, name: str = "events") -> Any:
        report = self.server.cli_json("table", "maintain", self.full_name(name))
        if any(job["status"] == "Failed" for job in report.values()):
            raise RuntimeError(f"maintenance failed: {report}")
        return report

    def configure(
        self, job: str, name: str = "events", *, status: str = "enabled", **settings: int | str
    ) -> None:
        value = {"status": status} | ({"settings": {job: settings}} if settings else {})
        self.s3tables.put_table_maintenance_configuration(**self.address(name), type=job, value=value)

    def job_status(self, job: str, name: str = "events") -> Any:
        return self.s3tables.get_table_maintenance_job_status(**self.address(name))["status"][job]

    def key_of(self, location: str) -> str:
        return location.removeprefix(f"s3://{self.name}/")

    def stored_files(self, table: Table) -> set[str]:
        return self.stored_under(table.location())

    def stored_under(self, location: str) -> set[str]:
        """Every object under a location, as a full URI."""
        bucket, _, prefix = f"{location}/".removeprefix("s3://").partition("/")
        pages = self.s3.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix)
        return {f"s3://{bucket}/{item['Key']}" for page in pages for item in page.get("Contents", [])}

    def end_grace(self, name: str = "events") -> None:
        """Has a dropped table's files deleted now."""
        self.server.cli("table", "purge", self.full_name(name))
