"""A light Iceberg client: it creates, loads and appends, and parses no more than it must."""

import json
from dataclasses import dataclass
from urllib.parse import urlsplit

from catalog_bench import table_files
from catalog_bench.append import Append, Head
from catalog_bench.connection import Connection
from catalog_bench.signer import Signer
from harness.warehouse import NAMESPACE, Warehouse


@dataclass(frozen=True)
class OpenTable:
    name: str
    uuid: str
    location: str
    keys: Signer


class LightClient:
    def __init__(self, lake: Warehouse) -> None:
        self._tables = f"{urlsplit(lake.rest.base_url).path}/namespaces/{NAMESPACE}/tables"
        self._headers = (
            f"authorization: {lake.rest.headers['Authorization']}\r\n"
            "content-type: application/json\r\n"
            "x-iceberg-access-delegation: vended-credentials\r\n"
        )

    async def create(self, connection: Connection, name: str) -> OpenTable:
        request = json.dumps({"name": name, "schema": table_files.SCHEMA}).encode()
        reply = json.loads(await connection.send("POST", self._tables, self._headers, request))
        metadata = reply["metadata"]
        return OpenTable(name, metadata["table-uuid"], metadata["location"], Signer.vended(reply["config"]))

    async def load(self, connection: Connection, name: str) -> None:
        await connection.send("GET", f"{self._tables}/{name}", self._headers)

    async def append(self, connection: Connection, table: OpenTable, row_id: int) -> None:
        """Builds on the empty table and never refreshes, so the server merges every append but one."""
        append, empty = Append(table.location, row_id), Head()
        list_path = append.list_path(0)
        for location, body in (append.files | {list_path: append.manifest_list(empty, None)}).items():
            path = location.removeprefix("s3:/")
            await connection.send("PUT", path, table.keys.headers("PUT", connection.host, path, body), body)

        commit = append.commit(table.uuid, empty, list_path)
        await connection.send("POST", f"{self._tables}/{table.name}?snapshots=refs", self._headers, commit)
