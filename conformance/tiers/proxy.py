"""An HTTP proxy between two loopback ports. It counts, holds or spoils requests, or refuses them all."""

import re
import socket
import threading
from contextlib import closing, suppress
from dataclasses import dataclass, field
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

HOST = "127.0.0.1"
TIMEOUT = 60

# Patterns for `METHOD TARGET`, of the requests that a tier gets.
COPY = r"PUT .*\.\d+$"
READ = r"GET .*\.\d+$"
DELETE = r"DELETE |POST .*\?delete"


@dataclass
class Stall:
    """Holds the requests that match: before they are passed on, or if `lands`, before they are answered."""

    pattern: str
    lands: bool
    _reached: threading.Event = field(default_factory=threading.Event)
    _ended: threading.Event = field(default_factory=threading.Event)
    _drops: bool = False

    def wait(self) -> None:
        if not self._reached.wait(TIMEOUT):
            raise TimeoutError(f"no request matched {self.pattern}")

    def release(self) -> None:
        self._ended.set()

    def drop(self) -> None:
        """Ends the stall by closing the connections that it holds."""
        self._drops = True
        self._ended.set()

    def lets_pass(self, request: str, *, has_landed: bool) -> bool:
        if has_landed != self.lands or self._ended.is_set() or not re.match(self.pattern, request):
            return True
        self._reached.set()
        self._ended.wait()
        return not self._drops


class Proxy:
    def __init__(self, upstream_port: int) -> None:
        self.upstream_port = upstream_port
        # Each answered request, with the length of its reply's body.
        self.log: list[tuple[str, int]] = []
        # The replies to requests that match have one bit flipped.
        self.spoils: str | None = None
        self.stalls: list[Stall] = []
        self.connections: set[socket.socket] = set()
        # Bound and never listening, it keeps the port ours while the proxy is down.
        self._reservation = socket.socket()
        self._reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        self._reservation.bind((HOST, 0))
        self.port: int = self._reservation.getsockname()[1]
        self._listener: _Listener | None = None

    def __enter__(self) -> Self:
        self.come_up()
        return self

    def __exit__(self, *_: object) -> None:
        self.go_down()
        self._reservation.close()

    def come_up(self) -> None:
        self._listener = _Listener(self)
        threading.Thread(target=self._listener.serve_forever, args=(0.02,), daemon=True).start()

    def go_down(self) -> None:
        if self._listener is not None:
            self._listener.shutdown()
            self._listener.server_close()
            self._listener = None
        for stall in self.stalls:
            stall.drop()
        while self.connections:
            with suppress(OSError):
                self.connections.pop().shutdown(socket.SHUT_RDWR)

    def stall(self, pattern: str, *, lands: bool = False) -> Stall:
        self.stalls.append(Stall(pattern, lands))
        return self.stalls[-1]

    def replies(self, pattern: str) -> list[int]:
        """The lengths of the bodies that requests of this kind have fetched."""
        return [length for request, length in self.log if re.match(pattern, request)]


class _Listener(ThreadingHTTPServer):
    allow_reuse_port = True
    request_queue_size = 128

    def __init__(self, proxy: Proxy) -> None:
        self.proxy = proxy
        super().__init__((HOST, proxy.port), _Handler)

    def process_request(self, request: Any, client_address: Any) -> None:
        self.proxy.connections.add(request)
        super().process_request(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Listener

    def handle(self) -> None:
        # The tests kill the server at the other end.
        with suppress(ConnectionError):
            super().handle()

    def _relay(self) -> None:
        proxy, request = self.server.proxy, f"{self.command} {self.path}"
        length = int(self.headers.get("content-length", 0))
        body = self.rfile.read(length)
        if len(body) < length:
            raise ConnectionAbortedError
        self._pass_stalls(request, has_landed=False)
        with closing(HTTPConnection(HOST, proxy.upstream_port, timeout=TIMEOUT)) as upstream:
            # Host is passed on too, since it is signed.
            upstream.request(self.command, self.path, body or None, dict(self.headers))
            reply = upstream.getresponse()
            content = reply.read()
        self._pass_stalls(request, has_landed=True)
        if content and proxy.spoils and re.match(proxy.spoils, request):
            content = content[:-1] + bytes([content[-1] ^ 1])
        proxy.log.append((request, len(content)))
        self.send_response_only(reply.status)
        for name, value in reply.getheaders():
            if name.lower() not in ("connection", "transfer-encoding"):
                self.send_header(name, value)
        if reply.getheader("content-length") is None:
            self.send_header("content-length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def _pass_stalls(self, request: str, *, has_landed: bool) -> None:
        if not all(stall.lets_pass(request, has_landed=has_landed) for stall in self.server.proxy.stalls):
            raise ConnectionAbortedError

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = _relay
