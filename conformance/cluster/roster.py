"""What `/_nunatak/v1/cluster` says: the live nodes, their leases, and a node's round trips."""

from typing import Any

import requests

from harness.catalog import TIMEOUT, request_token
from harness.server import Server

SHORT_LEASE = {"NUNATAK_LEASE": "2s"}


class Admin:
    """Calls one node's own routes. The token is good on every node, and checking it reads no row."""

    def __init__(self, node: Server) -> None:
        self.node = node
        self.headers = {"Authorization": f"Bearer {request_token(node).json()['access_token']}"}

    def send(self, method: str, path: str, body: Any = None) -> requests.Response:
        url = f"{self.node.url}/_nunatak/v1/{path}"
        return requests.request(method, url, json=body, headers=self.headers, timeout=TIMEOUT)

    def status(self) -> Any:
        reply = self.send("GET", "cluster")
        reply.raise_for_status()
        return reply.json()

    def holders(self) -> dict[str, int]:
        """The port of the node that holds each lease."""
        nodes = self.status()["nodes"]
        return {lease: int(node["address"].rpartition(":")[2]) for node in nodes for lease in node["leases"]}

    def s3_round_trips(self) -> int:
        return int(self.status()["round_trips"]["for_s3"])


def health(node: Server, query: str = "") -> int:
    return requests.get(f"{node.url}/_nunatak/health{query}", timeout=TIMEOUT).status_code
