"""Objects by their URI, with less overhead for each call than boto3 has."""

from urllib.parse import quote

from harness.server import Server
from wire.client import RawClient


class MissingFileError(Exception):
    pass


def canonical(location: str) -> str:
    """The same for `s3://`, `s3a://` and `s3n://`. Anything but a full URI is an error."""
    scheme, _, path = location.partition("://")
    if scheme not in ("s3", "s3a", "s3n"):
        raise ValueError(f"not a full URI: {location}")
    return f"s3://{path}"


class Store:
    def __init__(self, server: Server) -> None:
        self._client = RawClient(server.port, server.access_key, server.secret_key)

    def get(self, location: str) -> bytes:
        return self._call("GET", location)

    def put(self, location: str, body: bytes) -> None:
        self._call("PUT", location, body)

    def delete(self, location: str) -> None:
        self._call("DELETE", location)

    def exists(self, location: str) -> bool:
        try:
            self._call("HEAD", location)
        except MissingFileError:
            return False
        return True

    def _call(self, method: str, location: str, body: bytes = b"") -> bytes:
        reply = self._client.call(method, quote(canonical(location).removeprefix("s3:/")), body=body)
        if reply.status == 404:
            raise MissingFileError(location)
        if reply.status not in (200, 204):
            raise RuntimeError(f"{method} {location} gave {reply.status}: {reply.body!r}")
        return reply.body
