"""What the clients send, and boto3's view of what the server stored."""

import hashlib
import random
from dataclasses import dataclass
from pathlib import Path
from typing import Any

MIB = 1 << 20

ESCAPED_KEYS = ["dt=1/a+b c:@.txt", "a%20b"]
# Clients that treat keys as file paths tidy these away or refuse them.
NON_PATH_KEYS = ["a//b", "../x"]
NESTED_KEYS = ["a", "a/b"]
AWKWARD_KEYS = ESCAPED_KEYS + NON_PATH_KEYS + NESTED_KEYS

TREE = ["tree/a.txt", "tree/b.txt", "tree/sub/c.txt", "tree/sub/deep/d.txt", "tree/z.txt"]


def digest(content: bytes) -> str:
    """Large contents are compared by digest: pytest takes minutes to describe how they differ."""
    return hashlib.sha256(content).hexdigest()


@dataclass(frozen=True)
class Sample:
    path: Path
    digest: str

    @classmethod
    def write(cls, path: Path, size: int) -> "Sample":
        content = random.Random(size).randbytes(size)
        path.write_bytes(content)
        return cls(path, digest(content))

    def slice(self, offset: int, length: int) -> bytes:
        with self.path.open("rb") as file:
            file.seek(offset)
            return file.read(length)


@dataclass(frozen=True)
class Witness:
    """One bucket, seen through boto3 to check another client's work."""

    s3: Any
    bucket: str

    def put_named(self, keys: list[str]) -> None:
        """Stores each key with its own name as the content."""
        for key in keys:
            self.s3.put_object(Bucket=self.bucket, Key=key, Body=key.encode())

    def read(self, key: str) -> bytes:
        return bytes(self.s3.get_object(Bucket=self.bucket, Key=key)["Body"].read())

    def digest(self, key: str) -> str:
        return digest(self.read(key))

    def head(self, key: str) -> Any:
        return self.s3.head_object(Bucket=self.bucket, Key=key)

    def parts(self, key: str) -> int:
        """The number of parts that the ETag names, or 0 for an object sent in one request."""
        return int(self.head(key)["ETag"].strip('"').partition("-")[2] or 0)

    def listing(self) -> list[str]:
        pages = self.s3.get_paginator("list_objects_v2").paginate(Bucket=self.bucket)
        return [entry["Key"] for page in pages for entry in page.get("Contents", [])]
