"""HTTP/1.1 over a raw loopback socket: nothing is added, normalised or retried."""

import http.client
import socket
from dataclasses import dataclass
from typing import Self
from xml.etree import ElementTree


@dataclass
class Request:
    """`target` is sent as it is, so it is already percent-encoded. Header names are in lower case."""

    method: str
    target: str
    headers: dict[str, str]
    body: bytes = b""

    def head(self) -> bytes:
        fields = "".join(f"{name}: {value}\r\n" for name, value in self.headers.items())
        return f"{self.method} {self.target} HTTP/1.1\r\n{fields}\r\n".encode()


@dataclass
class Response:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    def texts(self, path: str) -> list[str]:
        """The text of each XML element at `path`, such as `Contents/Key`, in any namespace."""
        steps = "/".join(f"{{*}}{step}" for step in path.split("/"))
        return [element.text or "" for element in ElementTree.fromstring(self.body).findall(steps)]

    @property
    def error(self) -> tuple[int, str | None]:
        """The status, and the S3 error code if there is one."""
        codes = self.texts("Code") if b"<Error" in self.body else []
        return self.status, codes[0] if codes else None


class Connection:
    def __init__(self, port: int) -> None:
        self._socket = socket.create_connection(("127.0.0.1", port), timeout=20)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._socket.close()

    def write(self, data: bytes) -> None:
        self._socket.sendall(data)

    def next_status(self) -> int:
        """Consume one response head. Unlike `response`, this shows a `100 Continue`."""
        head = b""
        while not head.endswith(b"\r\n\r\n"):
            byte = self._socket.recv(1)
            if not byte:
                raise ConnectionError(f"closed after {head!r}")
            head += byte
        return int(head.split()[1])

    def response(self, method: str) -> Response:
        with http.client.HTTPResponse(self._socket, method=method) as reply:
            reply.begin()
            return Response(reply.status, reply.headers, reply.read())

    def exchange(self, request: Request) -> Response:
        try:
            self.write(request.head() + request.body)
        except ConnectionError:
            # A server may refuse a request and stop reading its body; the answer is still there.
            return self.response(request.method)
        return self.response(request.method)

    def hang_up(self) -> bytes:
        """Stop sending, and return whatever the server says before it closes too."""
        self._socket.shutdown(socket.SHUT_WR)
        with self._socket.makefile("rb") as stream:
            try:
                return stream.read()
            except ConnectionResetError:
                return b""
