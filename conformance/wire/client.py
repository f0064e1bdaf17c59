"""Builds requests for one server, which a test may spoil before it sends them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from hashlib import sha256
from urllib.parse import urlsplit

from wire.chunked import Trailer, frame, payload_kind
from wire.messages import Connection, Request, Response
from wire.signing import Signer

Headers = Mapping[str, str] | None


@dataclass(frozen=True)
class RawClient:
    """Always connects to 127.0.0.1, whatever the Host header says."""

    port: int
    access_key: str
    secret_key: str

    def unsigned(self, method: str, target: str, headers: Headers = None, body: bytes = b"") -> Request:
        fields = {"host": f"127.0.0.1:{self.port}"}
        if body or method in ("PUT", "POST"):
            fields["content-length"] = str(len(body))
        return Request(method, target, {**fields, **(headers or {})}, body)

    def signed(
        self,
        method: str,
        target: str,
        headers: Headers = None,
        body: bytes = b"",
        *,
        payload_hash: str | None = None,
        at: datetime | None = None,
    ) -> Request:
        request = self.unsigned(method, target, headers, body)
        return self._signer(at).sign(request, payload_hash or sha256(body).hexdigest())

    def presigned(
        self,
        method: str,
        target: str,
        headers: Headers = None,
        body: bytes = b"",
        *,
        expires: int = 300,
        at: datetime | None = None,
    ) -> Request:
        return self._signer(at).presign(self.unsigned(method, target, headers, body), expires)

    def chunked(
        self,
        target: str,
        chunks: Sequence[bytes],
        headers: Headers = None,
        *,
        signed: bool,
        trailer: Trailer | None = None,
    ) -> Request:
        """An aws-chunked PUT."""
        fields = {
            "content-encoding": "aws-chunked",
            "x-amz-decoded-content-length": str(sum(map(len, chunks))),
        }
        if trailer:
            fields["x-amz-trailer"] = trailer[0]
        signer = self._signer(None)
        request = self.unsigned("PUT", target, {**fields, **(headers or {})})
        signer.sign(request, payload_kind(signed=signed, trailer=trailer is not None))
        request.body = frame(chunks, signer if signed else None, trailer)
        request.headers["content-length"] = str(len(request.body))
        return request

    def connect(self) -> Connection:
        return Connection(self.port)

    def send(self, request: Request) -> Response:
        with self.connect() as connection:
            return connection.exchange(request)

    def call(self, method: str, target: str, headers: Headers = None, body: bytes = b"") -> Response:
        return self.send(self.signed(method, target, headers, body))

    def call_anonymously(
        self, method: str, target: str, headers: Headers = None, body: bytes = b""
    ) -> Response:
        return self.send(self.unsigned(method, target, headers, body))

    def _signer(self, at: datetime | None) -> Signer:
        return Signer(self.access_key, self.secret_key, at)


def target_of(url: str) -> str:
    """The path and query of a URL, as they go on the request line."""
    parts = urlsplit(url)
    return f"{parts.path}?{parts.query}" if parts.query else parts.path
