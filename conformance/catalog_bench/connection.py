"""HTTP/1.1 on one kept-alive connection, at far less CPU than a client library takes."""

import asyncio
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from bench.endpoint import HOST
from bench.errors import BenchError

CONTENT_LENGTH = re.compile(rb"\r\ncontent-length: *(\d+)", re.IGNORECASE)


class Connection(asyncio.BufferedProtocol):
    """Every reply arrives in one buffer. Streams would copy a table's megabytes of metadata three times."""

    def __init__(self, port: int) -> None:
        self.host = f"{HOST}:{port}"
        self._buffer = bytearray(1 << 16)
        self._filled = self._taken = self._wanted = 0
        self._arrival: asyncio.Future[None] | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.Transport)
        self._transport = transport

    def get_buffer(self, _size_hint: int) -> memoryview:
        if self._filled == len(self._buffer):
            self._buffer = self._buffer + bytes(len(self._buffer))
        return memoryview(self._buffer)[self._filled :]

    def buffer_updated(self, size: int) -> None:
        self._filled += size
        if self._filled >= self._wanted:
            self._wake()

    def connection_lost(self, _error: Exception | None) -> None:
        self._wake()

    async def send(self, method: str, target: str, headers: str, body: bytes = b"") -> bytes:
        """Returns the body of a 2xx reply. Each line of `headers` ends in CRLF."""
        status, reply = await self.exchange(method, target, headers, body)
        if not 200 <= status < 300:
            raise BenchError(f"{method} {target} answered {status}: {reply[:500]!r}")
        return reply

    async def exchange(self, method: str, target: str, headers: str, body: bytes) -> tuple[int, bytes]:
        self._filled = self._taken = 0
        request = f"{method} {target} HTTP/1.1\r\nhost: {self.host}\r\ncontent-length: {len(body)}\r\n"
        self._transport.write(f"{request}{headers}\r\n".encode() + body)
        try:
            head = await self._take_through(b"\r\n\r\n")
            return int(head.split(maxsplit=2)[1]), await self._take_body(head)
        except ConnectionError as error:
            raise BenchError(f"the connection closed during {method} {target}") from error

    async def _take_body(self, head: bytes) -> bytes:
        if length := CONTENT_LENGTH.search(head):
            return await self._take(int(length[1]))
        if b"transfer-encoding: chunked" not in head.lower():
            return b""
        chunks = []
        while size := int(await self._take_through(b"\r\n"), 16):
            chunks.append(await self._take(size))
            await self._take(2)
        await self._take_through(b"\r\n")
        return b"".join(chunks)

    async def _take_through(self, marker: bytes) -> bytes:
        while (found := self._buffer.find(marker, self._taken, self._filled)) < 0:
            await self._fill_to(self._filled + 1)
        return await self._take(found + len(marker) - self._taken)

    async def _take(self, size: int) -> bytes:
        await self._fill_to(self._taken + size)
        self._taken += size
        return bytes(memoryview(self._buffer)[self._taken - size : self._taken])

    async def _fill_to(self, size: int) -> None:
        while self._filled < size:
            if self._transport.is_closing():
                raise ConnectionError
            self._wanted, self._arrival = size, asyncio.get_running_loop().create_future()
            await self._arrival

    def _wake(self) -> None:
        if self._arrival and not self._arrival.done():
            self._arrival.set_result(None)


@asynccontextmanager
async def connected(port: int) -> AsyncIterator[Connection]:
    loop = asyncio.get_running_loop()
    transport, connection = await loop.create_connection(lambda: Connection(port), HOST, port)
    try:
        yield connection
    finally:
        transport.close()
