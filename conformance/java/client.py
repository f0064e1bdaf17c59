"""The Python side of IcebergClient.java."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from clients.driver import Driver
from harness.environment import REGION
from harness.server import Server

TABLE = "sales.events"
Row = tuple[int, str]


class IcebergClient:
    """Commands act on TABLE unless they name another."""

    def __init__(self, driver: Driver) -> None:
        self._driver = driver

    def __call__(self, command: str, **given: Any) -> Any:
        [result] = self._driver(command, json.dumps({"table": TABLE} | given))
        return json.loads(result)

    @contextmanager
    def connected(self, properties: dict[str, str]) -> Iterator[None]:
        self._driver("connect", json.dumps(properties))
        try:
            yield
        finally:
            self("close")

    def rows(self, **scan: Any) -> list[tuple[Any, ...]]:
        return sorted(tuple(row) for row in self("rows", **scan))

    def ids(self, **scan: Any) -> list[int]:
        return [row[0] for row in self.rows(**scan)]

    def append(self, *ids: int, **options: Any) -> None:
        self("write", rows=events(*ids), **options)

    @contextmanager
    def losing_append(self, *ids: int, **options: Any) -> Iterator[None]:
        """Prepares an append now, and sends its commit once the block has run."""
        self("hold", rows=events(*ids), **options)
        yield
        self("release")


def events(*ids: int) -> list[Row]:
    return [(value, "event") for value in ids]


def glue_properties(server: Server, table_bucket: str, warehouse: str) -> dict[str, str]:
    return {
        "type": "glue",
        "warehouse": warehouse,
        "glue.endpoint": server.url,
        "glue.id": table_bucket,
        "s3.endpoint": server.url,
        "s3.path-style-access": "true",
        "client.region": REGION,
        "client.credentials-provider": "IcebergClient$Keys",
        "client.credentials-provider.access-key": server.access_key,
        "client.credentials-provider.secret-key": server.secret_key,
    }
