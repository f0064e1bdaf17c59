"""Buckets, objects and multipart uploads as subjects."""

import zlib
from collections.abc import Hashable, Sequence
from hashlib import md5
from random import Random

from crashes.client import Client, succeeded
from crashes.subject import ABSENT, Lost, Subject
from wire.messages import Response
from wire.objects import MIN_PART

BUCKET = "data"
LARGEST_INLINE = 128 << 10
SMALL = range(6_000)
INLINE = range(LARGEST_INLINE // 2, LARGEST_INLINE)
FILE = range(LARGEST_INLINE + 1, 2 * LARGEST_INLINE)
CLASSES = ["STANDARD", "STANDARD", "STANDARD_IA", "GLACIER_IR"]


def digest(body: bytes) -> str:
    return f"{len(body)} bytes with CRC {zlib.crc32(body):08x}"


def etag(body: bytes) -> str:
    return f'"{md5(body).hexdigest()}"'


class Bucket(Subject):
    def read(self, client: Client) -> tuple[Hashable, Response]:
        reply = client.s3("HEAD", f"/{self.name}")
        return (ABSENT, reply) if reply.status == 404 else ("present", succeeded(reply))

    def change(self, client: Client, random: Random) -> None:
        self.attempt("present", lambda: client.s3("PUT", f"/{self.name}"))


class Object(Subject):
    """Is put, overwritten and deleted. A colder storage class makes the server move its bytes."""

    def __init__(
        self, key: str, sizes: range, classes: Sequence[str] = CLASSES, delete_odds: float = 0.2
    ) -> None:
        super().__init__(f"/{BUCKET}/{key}")
        self.key = key
        self.sizes = sizes
        self._delete_odds = delete_odds
        self._classes = classes

    def read(self, client: Client) -> tuple[Hashable, Response]:
        reply = client.s3("GET", self.name)
        return (ABSENT, reply) if reply.status == 404 else (digest(succeeded(reply).body), reply)

    def change(self, client: Client, random: Random) -> None:
        if self.value is not ABSENT and random.random() < self._delete_odds:
            self.attempt(ABSENT, lambda: client.s3("DELETE", self.name))
        else:
            body = random.randbytes(random.choice(self.sizes))
            headers = {"x-amz-storage-class": random.choice(self._classes)}
            self.attempt(digest(body), lambda: client.s3("PUT", self.name, body, headers))


class Upload(Subject):
    """Its value is the object, and the ETags of an unfinished upload's parts. Completion changes both."""

    def __init__(self, key: str, parts: int) -> None:
        super().__init__(f"/{BUCKET}/{key}")
        self.key = key
        self._parts = parts
        self._bodies: dict[str, bytes] = {}

    def read(self, client: Client) -> tuple[Hashable, Response]:
        reply = client.s3("GET", self.name)
        stored = ABSENT if reply.status == 404 else digest(succeeded(reply).body)
        upload = self._upload(client)
        parts = tuple(succeeded(client.s3("GET", upload)).texts("Part/ETag")) if upload else ABSENT
        return ABSENT if stored is ABSENT and parts is ABSENT else (stored, parts), reply

    def change(self, client: Client, random: Random) -> None:
        stored, parts = self.value if isinstance(self.value, tuple) else (ABSENT, ABSENT)
        if parts is ABSENT:
            self._bodies.clear()
            self.attempt((stored, ()), lambda: client.s3("POST", f"{self.name}?uploads"))
        elif not (upload := self._upload(client)):
            raise Lost(f"the upload of {self.name} is gone")
        elif len(parts) < self._parts:
            body = random.randbytes(random.choice(FILE) if len(parts) + 1 == self._parts else MIN_PART)
            self._bodies[etag(body)] = body
            target = f"{upload}&partNumber={len(parts) + 1}"
            self.attempt((stored, (*parts, etag(body))), lambda: client.s3("PUT", target, body))
        else:
            listed = "".join(
                f"<Part><PartNumber>{number}</PartNumber><ETag>{part}</ETag></Part>"
                for number, part in enumerate(parts, 1)
            )
            request = f"<CompleteMultipartUpload>{listed}</CompleteMultipartUpload>".encode()
            whole = digest(b"".join(self._bodies[part] for part in parts))
            self.attempt((whole, ABSENT), lambda: client.s3("POST", upload, request))

    def _upload(self, client: Client) -> str | None:
        reply = client.s3("GET", f"/{BUCKET}?uploads&prefix={self.key}")
        ids = [] if reply.status == 404 else succeeded(reply).texts("Upload/UploadId")
        return f"{self.name}?uploadId={ids[0]}" if ids else None
