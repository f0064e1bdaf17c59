"""The ways in which a case reaches the server. Each gives the status and the answer as text."""

import json
import uuid
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import requests
from botocore.exceptions import ClientError

from harness.catalog import TIMEOUT
from harness.protocols import TABLES, Caller
from harness.server import Server
from harness.warehouse import EVENTS, NAMESPACE, Warehouse
from wire.client import RawClient
from wire.messages import Request

BUCKET = "limits"
REMOTE = "far"


class Trial:
    """Has the bucket `BUCKET` with the object `key`, and the table `events`."""

    def __init__(self, server: Server) -> None:
        self.server, self.lake = server, Warehouse(server)
        self.raw = RawClient(server.port, server.access_key, server.secret_key)
        self.table = self.lake.create_table()
        self.lake.s3.create_bucket(Bucket=BUCKET, ObjectLockEnabledForBucket=True)
        self.lake.s3.put_object(Bucket=BUCKET, Key="key", Body=b"x")
        self.clients = {"s3": self.lake.s3, "s3tables": self.lake.s3tables, "glue": Caller(self.lake).glue}
        self.clients["sts"] = server.client("sts", parameter_validation=False)

    def send(self, request: Request) -> str:
        response = self.raw.send(request)
        return f"{response.status} {response.body.decode()}"

    def s3(
        self, method: str, target: str, body: bytes = b"", headers: Mapping[str, str] | None = None
    ) -> str:
        return self.send(self.raw.signed(method, f"/{BUCKET}{target}", headers, body))

    def aws(self, service: str, operation: str, **arguments: Any) -> str:
        if service == "s3" and operation != "list_buckets":
            arguments.setdefault("Bucket", BUCKET)
        try:
            return f"200 {getattr(self.clients[service], operation)(**arguments)}"
        except ClientError as refusal:
            return f"{refusal.response['ResponseMetadata']['HTTPStatusCode']} {refusal.response['Error']}"

    def own(self, method: str, path: str, body: Any = b"") -> str:
        return self._json(method, f"{self.server.url}/_nunatak/v1/{path}", body)

    def fetch(self, method: str, path: str, body: Any = b"") -> Any:
        """What one of Nunatak's own routes answers, which must be a success."""
        status, _, text = self.own(method, path, body).partition(" ")
        assert status == "200", text
        return json.loads(text)

    def rest(self, path: str, body: Any) -> str:
        return self._json("POST", f"{self.lake.rest.base_url}/{path}", body)

    def create_table(self, **members: Any) -> str:
        return self.rest(TABLES, {"name": "fresh", "schema": EVENTS.model_dump()} | members)

    def commit(self, *updates: Any) -> str:
        return self.rest(f"{TABLES}/events", {"requirements": [], "updates": updates})

    def commit_list(self, manifest_list: bytes, table: str = "events") -> str:
        snapshot = {
            "snapshot-id": 1,
            "sequence-number": 1,
            "timestamp-ms": self.table.metadata.last_updated_ms,
        }
        snapshot_with_list = snapshot | {
            "manifest-list": self.store(manifest_list),
            "summary": {"operation": "append"},
        }
        updates = [{"action": "add-snapshot", "snapshot": snapshot_with_list}]
        return self.rest(f"{TABLES}/{table}", {"requirements": [], "updates": updates})

    def commit_lists_at_once(self, manifest_list: bytes, count: int) -> str:
        names = [f"t{uuid.uuid4().hex}" for _ in range(count)]
        for name in names:
            self.lake.create_table(name)
        with ThreadPoolExecutor(count) as pool:
            return min(pool.map(lambda name: self.commit_list(manifest_list, name), names))

    def register(self, metadata: bytes) -> str:
        body = {"name": "fresh", "metadata-location": self.store(metadata, ".metadata.json")}
        return self.rest(f"namespaces/{NAMESPACE}/register", body)

    def load(self, body: bytes, query: str = "") -> str:
        return self.own("POST", f"tables/{self.new_name()}/rows{query}", body)

    def import_files(self, files: Mapping[str, bytes], table: str = "", **options: Any) -> str:
        folder = uuid.uuid4().hex
        for name, content in files.items():
            self.s3("PUT", f"/{folder}/{name}", content)
        body = {"source": f"s3://{BUCKET}/{folder}/"} | options
        return self.own("POST", f"tables/{table or self.lake.full_name()}/imports", body)

    def store(self, content: bytes, ending: str = ".avro") -> str:
        key = f"/{uuid.uuid4()}{ending}"
        assert self.s3("PUT", key, content).startswith("200")
        return f"s3://{BUCKET}{key}"

    def new_name(self) -> str:
        """The full name of a table that does not exist."""
        return self.lake.full_name(f"t{uuid.uuid4().hex}")

    def _json(self, method: str, url: str, body: Any) -> str:
        data = body if isinstance(body, bytes) else json.dumps(body)
        reply = requests.request(method, url, data=data, headers=self.lake.rest.headers, timeout=TIMEOUT)
        return f"{reply.status_code} {reply.text}"


@dataclass(frozen=True)
class Case:
    subject: str
    """The first cell of a row in docs/limits.md."""
    answer: str
    """A regular expression."""
    attempt: Callable[[Trial], str]
    mib: int = 64
    """How much the server's memory may grow."""
    is_long: bool = False
    also: tuple[str, ...] = ()
    """Other rows whose limits the attempt passes."""
