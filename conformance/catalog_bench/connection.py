"""HTTP/1.1 on one kept-alive connection, at far less CPU than a client library takes."""

import asyncio
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from bench.endpoint import HOST
from bench.errors import BenchError

CONTENT_LENGTH = re.compile(rb"\r\ncontent-length: *(\d+)", re.IGNORECASE)
BUFFER_LIMIT = 1 << 24


class Connection:
    def __init__(self, port: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.host = f"{HOST}:{port}"
        self._reader = reader
        self._writer = writer

    async def send(self, method: str, target: str, headers: str, body: bytes = b"") -> bytes:
        """Returns the body of a 2xx reply. Each line of `headers` ends in CRLF."""
        request = f"{method} {target} HTTP/1.1\r\nhost: {self.host}\r\ncontent-length: {len(body)}\r\n"
        self._writer.write(f"{request}{headers}\r\n".encode() + body)
        try:
            head = await self._reader.readuntil(b"\r\n\r\n")
            reply = await self._read_body(head)
        except (asyncio.IncompleteReadError, ConnectionError) as error:
            raise BenchError(f"the connection closed during {method} {target}") from error
        status = int(head.split(maxsplit=2)[1])
        if not 200 <= status < 300:
            raise BenchError(f"{method} {target} answered {status}: {reply[:500]!r}")
        return reply

    async def _read_body(self, head: bytes) -> bytes:
        if length := CONTENT_LENGTH.search(head):
            return await self._reader.readexactly(int(length[1]))
        if b"transfer-encoding: chunked" not in head.lower():
            return b""
        chunks = []
        while size := int(await self._reader.readuntil(b"\r\n"), 16):
            chunks.append((await self._reader.readexactly(size + 2))[:-2])
        await self._reader.readuntil(b"\r\n")
        return b"".join(chunks)


@asynccontextmanager
async def connected(port: int) -> AsyncIterator[Connection]:
    reader, writer = await asyncio.open_connection(HOST, port, limit=BUFFER_LIMIT)
    try:
        yield Connection(port, reader, writer)
    finally:
        writer.close()
