"""The plugin routes over plain HTTP."""

from typing import Any

import requests

from harness.catalog import TIMEOUT, request_token
from harness.server import Server


class PluginApi:
    """Logs in as the root user, unless it is given a `client_id` and a `client_secret`."""

    def __init__(self, server: Server, **credentials: str) -> None:
        self._url = f"{server.url}/_nunatak/v1/plugins"
        self._headers = {
            "Authorization": f"Bearer {request_token(server, **credentials).json()['access_token']}"
        }

    def send(self, method: str, path: str = "", **body: Any) -> requests.Response:
        return requests.request(method, f"{self._url}/{path}", headers=self._headers, timeout=TIMEOUT, **body)

    def get(self, path: str = "") -> Any:
        return _successful(self.send("GET", path))

    def try_add(self, module: bytes) -> requests.Response:
        return self.send("POST", data=module)

    def add(self, module: bytes) -> str:
        """Returns the module's hash."""
        return str(_successful(self.try_add(module))["sha256"])

    def try_eval(self, plugin: str, *arguments: Any) -> requests.Response:
        return self.send("POST", f"{plugin}/eval", json={"arguments": arguments})

    def eval(self, plugin: str, *arguments: Any) -> Any:
        """A list is a column, and anything else a constant."""
        return _successful(self.try_eval(plugin, *arguments))["values"]


def refusal(response: requests.Response) -> tuple[int, str]:
    """The status and the message."""
    return response.status_code, response.json().get("error", {}).get("message", "")


def _successful(response: requests.Response) -> Any:
    if response.status_code != 200:
        raise RuntimeError(f"{response.url} answered {response.status_code}: {response.text}")
    return response.json()
