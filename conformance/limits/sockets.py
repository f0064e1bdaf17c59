"""Clients that stop halfway."""

import socket
from pathlib import Path

from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.settings import SettingCodes

from harness.server import Server
from wire.client import RawClient
from wire.messages import Request


def raw_client(server: Server) -> RawClient:
    return RawClient(server.port, server.access_key, server.secret_key)


def connect(server: Server, first_bytes: bytes = b"") -> socket.socket:
    """Its small buffer makes the server wait as soon as it stops reading."""
    client = socket.socket()
    client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 16 << 10)
    client.settimeout(30)
    client.connect(("127.0.0.1", server.port))
    client.sendall(first_bytes)
    return client


def read_to_end(client: socket.socket) -> bytes:
    pieces = []
    try:
        while piece := client.recv(1 << 20):
            pieces.append(piece)
    except ConnectionResetError:
        return b"".join(pieces)
    return b"".join(pieces)


def count_held(server: Server, clients: list[socket.socket]) -> int:
    """Those whose other end is still established. Reading from a client would end its stall."""
    table = Path("/proc/net/tcp").read_text()
    return sum(f":{server.port:04X} 0100007F:{client.getsockname()[1]:04X} 01" in table for client in clients)


def http2_opening(requests: list[Request], window: int, has_body: bool = False) -> bytes:
    """From a client that sends none of these requests' bodies, and takes `window` bytes of each answer."""
    connection = H2Connection(H2Configuration(client_side=True))
    connection.initiate_connection()
    connection.update_settings({SettingCodes.INITIAL_WINDOW_SIZE: window})
    for request in requests:
        fields = dict(request.headers)
        head = {
            ":method": request.method,
            ":scheme": "http",
            ":authority": fields.pop("host"),
            ":path": request.target,
        }
        connection.send_headers(
            connection.get_next_available_stream_id(), (head | fields).items(), end_stream=not has_body
        )
    return connection.data_to_send()
