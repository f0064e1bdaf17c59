"""Connections to the Iceberg REST catalog: by PyIceberg and by plain HTTP."""

from typing import Any

import requests
from pyiceberg.catalog.rest import RestCatalog

from harness.server import Server

TIMEOUT = 60


def catalog_properties(server: Server, warehouse: str) -> dict[str, str]:
    """All that any Iceberg client is told. The catalog must hand it the rest."""
    return {
        "uri": f"{server.url}/iceberg",
        "warehouse": warehouse,
        "credential": f"{server.access_key}:{server.secret_key}",
    }


def pyiceberg_catalog(server: Server, warehouse: str) -> RestCatalog:
    return RestCatalog("lake", **catalog_properties(server, warehouse))


def request_token(server: Server, **overrides: str) -> requests.Response:
    form = {
        "grant_type": "client_credentials",
        "client_id": server.access_key,
        "client_secret": server.secret_key,
        "scope": "catalog",
    }
    return requests.post(f"{server.url}/iceberg/v1/oauth/tokens", data=form | overrides, timeout=TIMEOUT)


class PlainRest:
    """Logs in as the root user. Paths are relative to the warehouse's prefix, as in `namespaces/a`."""

    def __init__(self, server: Server, warehouse: str | None) -> None:
        login = request_token(server)
        login.raise_for_status()
        self.headers = {"Authorization": f"Bearer {login.json()['access_token']}"}
        reply = requests.get(
            f"{server.url}/iceberg/v1/config",
            params={"warehouse": warehouse},
            headers=self.headers,
            timeout=TIMEOUT,
        )
        reply.raise_for_status()
        self.config = reply.json()
        prefix = (self.config["defaults"] | self.config["overrides"])["prefix"]
        self.base_url = f"{server.url}/iceberg/v1/{prefix}"

    def send(self, method: str, path: str, body: Any = None) -> requests.Response:
        url = f"{self.base_url}/{path}"
        return requests.request(method, url, json=body, headers=self.headers, timeout=TIMEOUT)

    def get(self, path: str) -> Any:
        return _successful_json(self.send("GET", path))

    def post(self, path: str, body: Any) -> Any:
        return _successful_json(self.send("POST", path, body))


def error_of(response: requests.Response) -> tuple[int, str]:
    """The status and type of a refusal, whose body must have the shape that the REST spec gives."""
    error = response.json().get("error", {})
    if error.get("code") != response.status_code or not error.get("message"):
        raise ValueError(f"not an Iceberg error: {response.status_code} {response.text[:500]}")
    return response.status_code, error["type"]


def _successful_json(response: requests.Response) -> Any:
    if response.status_code != 200:
        raise RuntimeError(f"{response.url} answered {response.status_code}: {response.text}")
    return response.json()
