"""Servers on loopback for Nunatak to call, which answer too much or nothing."""

import socket
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextmanager
def silent_peer() -> Iterator[str]:
    """The kernel completes its connections, and nothing ever reads from them."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"


@contextmanager
def repeating_peer(pieces: Sequence[bytes], status: int = 200) -> Iterator[str]:
    """Gives every GET the same answer."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_GET(self) -> None:
            self.send_response(status)
            self.send_header("content-length", str(sum(map(len, pieces))))
            self.end_headers()
            with suppress(ConnectionError):
                self.wfile.writelines(pieces)

        def log_message(self, *_: object) -> None:
            """Keeps the tests' output clean."""

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as peer:
        threading.Thread(target=peer.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{peer.server_port}"
        finally:
            peer.shutdown()
