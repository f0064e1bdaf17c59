"""A proxy that sends each request to the next node, even on one connection.

It reads only as much of a request as tells where it ends, and passes bytes on unchanged as they come. So
bodies stream, and `100 Continue` and early refusals come from the node itself.
"""

import itertools
import re
import socket
import threading
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from socketserver import StreamRequestHandler, ThreadingTCPServer
from typing import Self

HOST = "127.0.0.1"
PIECE_BYTES = 256 << 10
UNTIL_THE_END = 1 << 62
NO_NODE = b"HTTP/1.1 503 Service Unavailable\r\ncontent-length: 0\r\nconnection: close\r\n\r\n"


class RoundRobin(ThreadingTCPServer):
    """A node that refuses the connection is passed over. A request is never sent twice."""

    daemon_threads = True
    request_queue_size = 1024

    def __init__(self, node_ports: Sequence[int]) -> None:
        super().__init__((HOST, 0), _Connection)
        self.port: int = self.socket.getsockname()[1]
        self.node_ports = node_ports
        self.turns = itertools.count()
        # How many requests each port has been sent.
        self.requests: Counter[int] = Counter()

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_exception: object) -> None:
        self.shutdown()
        self.server_close()


def _hang_up(connection: socket.socket, how: int = socket.SHUT_RDWR) -> None:
    with suppress(OSError):
        connection.shutdown(how)


class _Connection(StreamRequestHandler):
    disable_nagle_algorithm = True
    server: RoundRobin

    def handle(self) -> None:
        self._nodes: dict[int, socket.socket] = {}
        self._answering: socket.socket | None = None
        self._relays: list[threading.Thread] = []
        with suppress(OSError, ValueError):
            while head := self._read_through_blank_line():
                self._forward(head)
        # A node may still be answering a request that it did not read to the end.
        for node in list(self._nodes.values()):
            _hang_up(node, socket.SHUT_WR)
        for relay in self._relays:
            relay.join()

    def _read_through_blank_line(self) -> bytes:
        lines = []
        while line := self.rfile.readline():
            lines.append(line)
            if not line.strip():
                break
        return b"".join(lines)

    def _forward(self, head: bytes) -> None:
        node = self._answering = self._next_node()
        node.sendall(head)
        if head.startswith(b"PRI * HTTP/2"):
            self._copy(node, UNTIL_THE_END)
        elif re.search(rb"(?im)^transfer-encoding:.*chunked", head):
            while size := self._copy_chunk_size(node):
                self._copy(node, size + len(b"\r\n"))
            node.sendall(self._read_through_blank_line())
        elif length := re.search(rb"(?im)^content-length:\s*(\d+)", head):
            self._copy(node, int(length[1]))

    def _copy_chunk_size(self, node: socket.socket) -> int:
        line = self.rfile.readline()
        node.sendall(line)
        return int(line.partition(b";")[0], 16)

    def _copy(self, node: socket.socket, length: int) -> None:
        while length:
            piece = self.rfile.read1(min(length, PIECE_BYTES))
            if not piece:
                raise ConnectionAbortedError
            node.sendall(piece)
            length -= len(piece)

    def _next_node(self) -> socket.socket:
        ports, turn = self.server.node_ports, next(self.server.turns)
        for step in range(len(ports)):
            port = ports[(turn + step) % len(ports)]
            with suppress(ConnectionError):
                node = self._nodes.get(port) or self._connect(port)
                self.server.requests[port] += 1
                return node
        self.connection.sendall(NO_NODE)
        raise ConnectionRefusedError

    def _connect(self, port: int) -> socket.socket:
        node = self._nodes[port] = socket.create_connection((HOST, port))
        node.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._relays.append(threading.Thread(target=self._relay_answers, args=(port, node), daemon=True))
        self._relays[-1].start()
        return node

    def _relay_answers(self, port: int, node: socket.socket) -> None:
        with node:
            with suppress(OSError):
                while piece := node.recv(PIECE_BYTES):
                    self.connection.sendall(piece)
            del self._nodes[port]
        if node is self._answering:
            _hang_up(self.connection)
