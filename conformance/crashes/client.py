"""S3 and the REST catalog on one kept-alive connection, with no retries."""

import json
from collections.abc import Mapping
from contextlib import ExitStack
from http.client import HTTPException
from typing import Any, Self
from urllib.parse import urlencode

from harness.server import Server
from wire.client import RawClient
from wire.messages import Request, Response
from wire.signing import UNSIGNED_PAYLOAD

# What a request raises when the server goes away under it.
CUT_OFF = (ConnectionError, TimeoutError, HTTPException)


class UnexpectedAnswer(AssertionError):
    def __init__(self, reply: Response) -> None:
        super().__init__(f"the server answered {reply.status}: {reply.body[:500]!r}")
        self.reply = reply


def succeeded(reply: Response) -> Response:
    if reply.status not in (200, 204):
        raise UnexpectedAnswer(reply)
    return reply


def json_of(reply: Response) -> Any:
    return json.loads(succeeded(reply).body)


def answer_id(reply: Response) -> str:
    """The request id, by which an answer can be found in a trace."""
    return str(reply.headers["x-amz-request-id"] or reply.headers["x-amzn-requestid"])


class Client:
    """Acts as the root user. Its tables are in the table bucket `default`."""

    def __init__(self, server: Server) -> None:
        self._raw = RawClient(server.port, server.access_key, server.secret_key)
        self._open = ExitStack()
        self._connection = self._open.enter_context(self._raw.connect())
        self._catalog: tuple[str, dict[str, str]] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self._open.close()

    def s3(
        self, method: str, target: str, body: bytes = b"", headers: Mapping[str, str] | None = None
    ) -> Response:
        """`target` is a path or an `s3://` location."""
        target = target.removeprefix("s3:/")
        return self._send(self._raw.signed(method, target, headers, body, payload_hash=UNSIGNED_PAYLOAD))

    def rest(self, method: str, path: str, document: Any = None) -> Response:
        """`path` is relative to the warehouse, as in `namespaces/a`."""
        base, headers = self._catalog = self._catalog or self._log_in()
        body = b"" if document is None else json.dumps(document).encode()
        return self._send(self._raw.unsigned(method, f"{base}/{path}", headers, body))

    def _log_in(self) -> tuple[str, dict[str, str]]:
        form = urlencode(
            {
                "grant_type": "client_credentials",
                "client_id": self._raw.access_key,
                "client_secret": self._raw.secret_key,
            }
        )
        headers = {"content-type": "application/x-www-form-urlencoded"}
        login = self._send(self._raw.unsigned("POST", "/iceberg/v1/oauth/tokens", headers, form.encode()))
        headers = {"authorization": f"Bearer {json_of(login)['access_token']}"}
        config = json_of(self._send(self._raw.unsigned("GET", "/iceberg/v1/config", headers)))
        prefix = (config["defaults"] | config["overrides"])["prefix"]
        return f"/iceberg/v1/{prefix}", headers | {"content-type": "application/json"}

    def _send(self, request: Request) -> Response:
        return self._connection.exchange(request)
