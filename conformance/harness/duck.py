"""DuckDB with its Iceberg extension, loaded from installed packages and never downloaded."""

from importlib.resources import files

import duckdb

from harness.catalog import catalog_properties
from harness.server import Server


def duckdb_on_catalog(server: Server, warehouse: str) -> duckdb.DuckDBPyConnection:
    """A connection in which the warehouse is the database `lake`."""
    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    for name in ("httpfs", "avro", "iceberg"):
        folder = files(f"duckdb_extension_{name}") / "extensions" / f"v{duckdb.__version__}"
        connection.execute(f"LOAD '{folder}/{name}.duckdb_extension'")
    uri = catalog_properties(server, warehouse)["uri"]
    connection.execute(
        f"ATTACH '{warehouse}' AS lake (TYPE iceberg, ENDPOINT '{uri}',"
        f" CLIENT_ID '{server.access_key}', CLIENT_SECRET '{server.secret_key}')"
    )
    return connection
