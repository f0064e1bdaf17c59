"""Searches everything that a bucket still holds for a value."""

import gzip
from typing import Any

from maintenance import avro, parquet


def traces(s3: Any, bucket: str, marker: str) -> set[str]:
    """The URIs of objects that have the marker in their key, or anywhere in any version."""
    found = set()
    for page in s3.get_paginator("list_object_versions").paginate(Bucket=bucket):
        keys = [each["Key"] for each in page.get("DeleteMarkers", []) if marker in each["Key"]]
        for version in page.get("Versions", []):
            body = s3.get_object(Bucket=bucket, Key=version["Key"], VersionId=version["VersionId"])[
                "Body"
            ].read()
            if marker.encode() in version["Key"].encode() + body + _decoded(body):
                keys.append(version["Key"])
        found |= {f"s3://{bucket}/{key}" for key in keys}
    return found


def _decoded(body: bytes) -> bytes:
    if body.startswith(b"PAR1"):
        return repr(parquet.open_file(body).read().to_pylist()).encode()
    if body.startswith(avro.MAGIC):
        return avro.decompressed(body)
    return gzip.decompress(body) if body.startswith(b"\x1f\x8b") else b""
