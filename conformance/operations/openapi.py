"""The OpenAPI document, and calls that are held to it."""

import re
from collections.abc import Iterator
from typing import Any

import requests

from harness.catalog import request_token
from harness.server import Server

METHODS = ["GET", "POST", "PUT", "DELETE"]
TYPES: dict[str, tuple[type, ...]] = {
    "array": (list,),
    "boolean": (bool,),
    "integer": (int,),
    "null": (type(None),),
    "number": (int, float),
    "object": (dict,),
    "string": (str,),
}


class Described:
    def __init__(self, server: Server) -> None:
        self.url = server.url
        self.document = requests.get(f"{server.url}/_nunatak/v1/openapi.json", timeout=30).json()
        self.operations = {
            (method, path): item[method.lower()]
            for path, item in self.document["paths"].items()
            for method in METHODS
            if method.lower() in item
        }
        self.session = requests.Session()
        self.session.trust_env = False
        self.session.headers["Authorization"] = f"Bearer {request_token(server).json()['access_token']}"

    def send(self, method: str, path: str, **options: Any) -> requests.Response:
        return self.session.request(method, self.url + path, timeout=60, **options)

    def template(self, method: str, path: str) -> str | None:
        """The documented path that a request falls under. A fixed segment beats a parameter."""
        fitting = [
            template
            for known, template in self.operations
            if known == method and re.fullmatch(fill(template, "[^/]+"), path)
        ]
        return min(fitting, key=lambda template: template.count("{"), default=None)

    def call(self, method: str, route: str, **options: Any) -> Any:
        """Calls a route under `/_nunatak/v1/`, which must succeed with a reply of the documented shape."""
        path = f"/_nunatak/v1/{route}"
        response = self.send(method, path, **options)
        if response.status_code != 200:
            raise RuntimeError(f"{method} {path} answered {response.status_code}: {response.text}")
        reply = self.operations[method, self.template(method, path)]["responses"]["200"]
        if faults := list(
            self.faults(response.json(), reply["content"]["application/json"]["schema"], route)
        ):
            raise ValueError(f"{method} differs from the document: {faults}")
        return response.json()

    def faults(self, value: Any, schema: dict[str, Any], place: str) -> Iterator[str]:
        """Stricter than JSON Schema: an object must have exactly the listed properties."""
        if "$ref" in schema:
            schema = self.document["components"]["schemas"][schema["$ref"].rpartition("/")[2]]
        if "oneOf" in schema:
            yield from min((list(self.faults(value, each, place)) for each in schema["oneOf"]), key=len)
            return
        names = schema.get("type", list(TYPES))
        if not any(type(value) in TYPES[name] for name in ([names] if isinstance(names, str) else names)):
            yield f"{place} is {value!r}, not {names}"
        elif value not in schema.get("enum", [value]):
            yield f"{place} is {value!r}, not one of {schema['enum']}"
        elif isinstance(value, list):
            for item in value:
                yield from self.faults(item, schema.get("items", {}), f"{place}[]")
        elif isinstance(value, dict) and "properties" in schema:
            properties = schema["properties"]
            yield from (f"{place}.{name} is on one side only" for name in value.keys() ^ properties.keys())
            for name in value.keys() & properties.keys():
                yield from self.faults(value[name], properties[name], f"{place}.{name}")


def fill(template: str, text: str) -> str:
    return re.sub(r"\{\w+\}", text, template)
