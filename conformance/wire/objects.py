"""Short forms of the boto3 calls that most tests make."""

import random
from collections.abc import Sequence
from typing import Any

MIB = 1024 * 1024
MIN_PART = 5 * MIB


def noise(size: int, seed: int = 0) -> bytes:
    """Repeatable bytes with no pattern, so that a read from the wrong offset shows."""
    return random.Random(f"{size}/{seed}").randbytes(size)


def read(s3: Any, bucket: str, key: str, **arguments: Any) -> bytes:
    return bytes(s3.get_object(Bucket=bucket, Key=key, **arguments)["Body"].read())


def keys(s3: Any, bucket: str) -> list[str]:
    pages = s3.get_paginator("list_objects_v2").paginate(Bucket=bucket)
    return [entry["Key"] for page in pages for entry in page.get("Contents", [])]


class Upload:
    """A multipart upload. `names` holds the arguments that identify it."""

    def __init__(self, s3: Any, bucket: str, key: str, **arguments: Any) -> None:
        self._s3 = s3
        self.created = s3.create_multipart_upload(Bucket=bucket, Key=key, **arguments)
        self.names = {"Bucket": bucket, "Key": key, "UploadId": self.created["UploadId"]}
        self.parts: list[dict[str, Any]] = []

    def add(self, body: bytes, number: int | None = None, **arguments: Any) -> Any:
        number = len(self.parts) + 1 if number is None else number
        reply = self._s3.upload_part(**self.names, PartNumber=number, Body=body, **arguments)
        checksums = {name: value for name, value in arguments.items() if name.startswith("Checksum")}
        self.parts.append({"PartNumber": number, "ETag": reply["ETag"], **checksums})
        return reply

    def add_copy(self, source: str | dict[str, str], **arguments: Any) -> Any:
        number = len(self.parts) + 1
        reply = self._s3.upload_part_copy(**self.names, PartNumber=number, CopySource=source, **arguments)
        result = {name: value for name, value in reply["CopyPartResult"].items() if name != "LastModified"}
        self.parts.append({"PartNumber": number, **result})
        return reply

    def complete(self, **arguments: Any) -> Any:
        return self._s3.complete_multipart_upload(
            **self.names, MultipartUpload={"Parts": self.parts}, **arguments
        )


def put_in_parts(s3: Any, bucket: str, key: str, parts: Sequence[bytes], **arguments: Any) -> Any:
    upload = Upload(s3, bucket, key, **arguments)
    for part in parts:
        upload.add(part)
    return upload.complete()
