"""A minimal S3 client, for setting a server up."""

import hashlib
import hmac
import secrets
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection, HTTPResponse
from urllib.parse import quote, urlencode

from bench.errors import BenchError

HOST = "127.0.0.1"
REGION = "us-east-1"
TIMEOUT = 600


class Endpoint:
    """A loopback port, by default with a fresh key pair for the server that will listen there."""

    def __init__(self, port: int, *, keys: tuple[str, str] | None = None) -> None:
        self.port = port
        self.address = f"{HOST}:{port}"
        # The one form that Garage takes.
        self.access_key, self.secret_key = keys or (f"GK{secrets.token_hex(12)}", secrets.token_hex(32))

        self._signed_at = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
        self._scope = f"{self._signed_at[:8]}/{REGION}/s3/aws4_request"
        self._signing_key = f"AWS4{self.secret_key}".encode()
        for part in self._scope.split("/"):
            self._signing_key = hmac.digest(self._signing_key, part.encode(), "sha256")
        self._query = urlencode(
            {
                "X-Amz-Algorithm": "AWS4-HMAC-SHA256",
                "X-Amz-Credential": f"{self.access_key}/{self._scope}",
                "X-Amz-Date": self._signed_at,
                "X-Amz-Expires": 86400,
                "X-Amz-SignedHeaders": "host",
            }
        )

    def presign(self, method: str, path: str) -> str:
        """The path and query of a SigV4 URL."""
        path = quote(path)
        request = f"{method}\n{path}\n{self._query}\nhost:{self.address}\n\nhost\nUNSIGNED-PAYLOAD"
        request_hash = hashlib.sha256(request.encode()).hexdigest()
        text = f"AWS4-HMAC-SHA256\n{self._signed_at}\n{self._scope}\n{request_hash}"
        signature = hmac.digest(self._signing_key, text.encode(), "sha256").hex()
        return f"{path}?{self._query}&X-Amz-Signature={signature}"

    def put(self, path: str, body: Iterable[bytes] = (), length: int = 0) -> None:
        with self.request("PUT", path, body, length) as response:
            response.read()

    @contextmanager
    def request(
        self, method: str, path: str, body: Iterable[bytes] = (), length: int = 0
    ) -> Iterator[HTTPResponse]:
        with closing(HTTPConnection(HOST, self.port, timeout=TIMEOUT)) as connection:
            connection.request(method, self.presign(method, path), body, {"Content-Length": str(length)})
            response = connection.getresponse()
            if not 200 <= response.status < 300:
                raise BenchError(f"{method} {path} answered {response.status}: {response.read(500)!r}")
            yield response
