"""Nunatak's own routes, as the root user."""

from typing import Any

import requests

from harness.catalog import TIMEOUT, request_token
from harness.server import Server


class Routes:
    def __init__(self, server: Server) -> None:
        self._url = f"{server.url}/_nunatak/v1"
        self._headers = {"Authorization": f"Bearer {request_token(server).json()['access_token']}"}

    def get(self, path: str) -> Any:
        return requests.get(f"{self._url}/{path}", headers=self._headers, timeout=TIMEOUT).json()

    def step(self, step: str, **fields: Any) -> requests.Response:
        """One step of a backup."""
        body = {"step": step, **fields}
        return requests.post(f"{self._url}/backup", json=body, headers=self._headers, timeout=TIMEOUT)
