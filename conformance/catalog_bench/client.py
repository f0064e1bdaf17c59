"""A light Iceberg client: it creates, loads and appends, and parses no more than it must."""

import json
import random
import time
from dataclasses import dataclass
from urllib.parse import urlsplit

from catalog_bench import table_files
from catalog_bench.connection import Connection
from catalog_bench.vended_keys import VendedKeys
from harness.warehouse import NAMESPACE, Warehouse


@dataclass(frozen=True)
class OpenTable:
    name: str
    uuid: str
    location: str
    keys: VendedKeys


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
        return OpenTable(name, metadata["table-uuid"], metadata["location"], VendedKeys(reply["config"]))

    async def load(self, connection: Connection, name: str) -> None:
        await connection.send("GET", f"{self._tables}/{name}", self._headers)

    async def append(self, connection: Connection, table: OpenTable, row_id: int) -> None:
        """Builds on the empty table and never refreshes, so the server merges every append but one."""
        snapshot_id = random.randrange(1, 1 << 63)
        data_path = f"{table.location}/data/{snapshot_id}.parquet"
        manifest_path = f"{table.location}/metadata/{snapshot_id}-m0.avro"
        list_path = f"{table.location}/metadata/snap-{snapshot_id}.avro"
        data = table_files.data_file(row_id)
        manifest = table_files.manifest(snapshot_id, data_path, len(data))
        manifest_list = table_files.manifest_list(snapshot_id, manifest_path, len(manifest))
        for location, body in (data_path, data), (manifest_path, manifest), (list_path, manifest_list):
            path = location.removeprefix("s3:/")
            await connection.send("PUT", path, table.keys.put_headers(connection.host, path, body), body)

        commit = _first_append(table, snapshot_id, list_path, len(data))
        await connection.send("POST", f"{self._tables}/{table.name}?snapshots=refs", self._headers, commit)


def _first_append(table: OpenTable, snapshot_id: int, list_path: str, data_size: int) -> bytes:
    snapshot = {
        "snapshot-id": snapshot_id,
        "sequence-number": table_files.SEQUENCE_NUMBER,
        "timestamp-ms": time.time_ns() // 1_000_000,
        "manifest-list": list_path,
        "schema-id": 0,
        "summary": {
            "operation": "append",
            "added-data-files": "1",
            "added-records": "1",
            "added-files-size": str(data_size),
            "total-data-files": "1",
            "total-records": "1",
            "total-files-size": str(data_size),
        },
    }
    requirements = [
        {"type": "assert-table-uuid", "uuid": table.uuid},
        {"type": "assert-ref-snapshot-id", "ref": "main", "snapshot-id": None},
    ]
    updates = [
        {"action": "add-snapshot", "snapshot": snapshot},
        {"action": "set-snapshot-ref", "ref-name": "main", "type": "branch", "snapshot-id": snapshot_id},
    ]
    return json.dumps({"requirements": requirements, "updates": updates}).encode()
