"""The servers that have an Iceberg REST catalog, and signed requests to either of their two APIs."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import boto3

from bench.endpoint import REGION
from bench.instance import Instance, started
from bench.servers import SERVERS, free_ports, launch_seaweedfs
from catalog_bench.connection import Connection
from catalog_bench.signer import Signer

WITH_CATALOG = ("nunatak", "seaweedfs")
TABLE_BUCKET = "lake"
NAMESPACE = "sales"


class Catalog:
    def __init__(self, instance: Instance, port: int, root: str) -> None:
        self.instance, self.port = instance, port
        self.namespaces = f"{root}/v1/{TABLE_BUCKET}/namespaces"
        self.tables = f"{self.namespaces}/{NAMESPACE}/tables"
        keys = instance.endpoint.access_key, instance.endpoint.secret_key
        self._for_files, self._for_tables = Signer(*keys), Signer(*keys, "s3tables")

    def sign_file(self, method: str, location: str, body: bytes = b"") -> tuple[str, str, str, bytes]:
        """The arguments of `Connection.send`."""
        path = location.removeprefix("s3:/")
        return method, path, self._for_files.headers(method, self.instance.endpoint.address, path, body), body

    def sign_call(
        self, connection: Connection, method: str, target: str, body: bytes = b""
    ) -> tuple[str, str, str, bytes]:
        headers = self._for_tables.headers(method, connection.host, target, body)
        return method, target, f"{headers}content-type: application/json\r\n", body

    async def call(self, connection: Connection, method: str, target: str, request: object = None) -> bytes:
        body = b"" if request is None else json.dumps(request).encode()
        return await connection.send(*self.sign_call(connection, method, target, body))


@contextmanager
def started_catalog(name: str, parent: Path) -> Iterator[Catalog]:
    """Paused, with a table bucket."""
    server, own_port = SERVERS[name], None
    if name == "seaweedfs":
        [own_port] = free_ports(1)
        server = replace(server, launch=partial(launch_seaweedfs, iceberg_port=own_port))
    with started(server, parent) as instance:
        endpoint = instance.endpoint
        with instance.alone():
            session = boto3.Session(endpoint.access_key, endpoint.secret_key, region_name=REGION)
            s3tables = session.client("s3tables", endpoint_url=f"http://{endpoint.address}")
            s3tables.create_table_bucket(name=TABLE_BUCKET)
        yield Catalog(instance, own_port, "") if own_port else Catalog(instance, endpoint.port, "/iceberg")
