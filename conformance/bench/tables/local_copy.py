"""A table's files on local disk, for DuckDB to read without a server."""

from pathlib import Path
from typing import Any

import duckdb

from harness.duck import duckdb_with_iceberg


def copy_out(s3: Any, location: str, folder: Path) -> None:
    bucket, _, prefix = f"{location}/".removeprefix("s3://").partition("/")
    for page in s3.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix):
        for item in page["Contents"]:
            file = folder / item["Key"].removeprefix(prefix)
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(s3.get_object(Bucket=bucket, Key=item["Key"])["Body"].read())


def local_duckdb() -> duckdb.DuckDBPyConnection:
    """A path that still names the server fails here, and is not looked for at AWS."""
    connection = duckdb_with_iceberg()
    connection.execute("SET disabled_filesystems = 'S3FileSystem,HTTPFileSystem'")
    connection.execute("SET enable_progress_bar = false")
    return connection
