"""DuckDB with its Iceberg extension, loaded from installed packages and never downloaded."""

from importlib.resources import files
from urllib.parse import urlsplit

import duckdb

from harness.catalog import catalog_properties
from harness.server import Server


def load_extension(connection: duckdb.DuckDBPyConnection, name: str) -> None:
    folder = files(f"duckdb_extension_{name}") / "extensions" / f"v{duckdb.__version__}"
    connection.execute(f"LOAD '{folder}/{name}.duckdb_extension'")


def duckdb_with_iceberg() -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    for name in ("httpfs", "avro", "iceberg"):
        load_extension(connection, name)
    return connection


def duckdb_on_catalog(server: Server, warehouse: str) -> duckdb.DuckDBPyConnection:
    """A connection in which the warehouse is the database `lake`."""
    connection = duckdb_with_iceberg()
    # A path that no vended key covers must fail here, and not be looked for at AWS.
    connection.execute(
        f"SET s3_endpoint = '{urlsplit(server.url).netloc}'; SET s3_region = 'us-east-1';"
        " SET s3_url_style = 'path'; SET s3_use_ssl = false"
    )
    uri = catalog_properties(server, warehouse)["uri"]
    connection.execute(
        f"ATTACH '{warehouse}' AS lake (TYPE iceberg, ENDPOINT '{uri}',"
        f" CLIENT_ID '{server.access_key}', CLIENT_SECRET '{server.secret_key}')"
    )
    return connection
