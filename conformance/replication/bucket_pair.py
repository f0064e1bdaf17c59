"""A bucket and the bucket that it replicates to."""

import secrets
from dataclasses import dataclass
from typing import Any

from harness.server import Server
from harness.waiting import wait_until
from wire.objects import read

ON, OFF = {"Status": "Enabled"}, {"Status": "Disabled"}


def remote(name: str, port: int, access_key: str, secret_key: str) -> str:
    """A section of the configuration file."""
    keys = f'access_key = "{access_key}"\nsecret_key = "{secret_key}"'
    return f'[remotes.{name}]\nurl = "http://127.0.0.1:{port}"\n{keys}\n'


def role(name: str) -> str:
    return f"arn:aws:iam::000000000000:role/{name}"


def versioned_bucket(s3: Any, **arguments: Any) -> str:
    name = f"bucket-{secrets.token_hex(8)}"
    s3.create_bucket(Bucket=name, **arguments)
    s3.put_bucket_versioning(Bucket=name, VersioningConfiguration=ON)
    return name


def rule(bucket: str, *, to: dict[str, Any] | None = None, **elements: Any) -> dict[str, Any]:
    """Sends everything to `bucket`, unless `elements` say otherwise. `to` adds to the destination."""
    destination = {"Bucket": f"arn:aws:s3:::{bucket}", **(to or {})}
    return {**ON, "Filter": {}, "DeleteMarkerReplication": ON, "Destination": destination, **elements}


def version_ids(s3: Any, bucket: str) -> list[tuple[str, str]]:
    """Each key with its version, newest first, and then the delete markers."""
    pages = list(s3.get_paginator("list_object_versions").paginate(Bucket=bucket))
    entries = [
        each for kind in ("Versions", "DeleteMarkers") for page in pages for each in page.get(kind, [])
    ]
    return [(each["Key"], each["VersionId"]) for each in entries]


def tags(s3: Any, bucket: str, key: str, **arguments: Any) -> dict[str, str]:
    found = s3.get_object_tagging(Bucket=bucket, Key=key, **arguments)["TagSet"]
    return {tag["Key"]: tag["Value"] for tag in found}


@dataclass
class Pair:
    server: Server
    near: Any
    source: str
    far: Any
    target: str
    remote: str

    @classmethod
    def between(cls, server: Server, far: Any, remote: str, **arguments: Any) -> "Pair":
        """Two new buckets, with no configuration yet."""
        near = server.client("s3")
        return cls(
            server, near, versioned_bucket(near, **arguments), far, versioned_bucket(far, **arguments), remote
        )

    def configure(self, *rules: dict[str, Any]) -> "Pair":
        configuration = {"Role": role(self.remote), "Rules": list(rules or [rule(self.target)])}
        self.near.put_bucket_replication(Bucket=self.source, ReplicationConfiguration=configuration)
        return self

    def put(self, key: str, body: bytes = b"x", **arguments: Any) -> str:
        return str(self.near.put_object(Bucket=self.source, Key=key, Body=body, **arguments)["VersionId"])

    def tag(self, key: str, pairs: dict[str, str], **arguments: Any) -> None:
        tagging = {"TagSet": [{"Key": name, "Value": value} for name, value in pairs.items()]}
        self.near.put_object_tagging(Bucket=self.source, Key=key, Tagging=tagging, **arguments)

    def status(self, key: str, **arguments: Any) -> Any:
        return self.near.head_object(Bucket=self.source, Key=key, **arguments).get("ReplicationStatus")

    def reaches(self, key: str, status: str = "COMPLETED", **arguments: Any) -> None:
        wait_until(
            lambda: self.status(key, **arguments) == status,
            f"{key} to be {status}",
            timeout=30,
            interval=0.01,
        )

    def reports(self) -> list[Any]:
        routes = self.server.cli_json("replication", "status")["buckets"]
        return [route for route in routes if route["bucket"] == self.source]

    def drained(self) -> Any:
        """Waits until nothing is left to do, and gives the first destination's report."""

        def probe() -> list[Any] | None:
            routes = self.reports()
            is_busy = any(route["pending"] or route["backfilling"] or route["retrying"] for route in routes)
            return None if is_busy else routes

        return wait_until(probe, "an empty queue", interval=0.02)[0]

    def replica(self, key: str, **arguments: Any) -> bytes:
        return read(self.far, self.target, key, **arguments)

    def history(self, key: str) -> list[bytes]:
        """The contents of the key's versions at the destination, oldest first."""
        versions = self.far.list_object_versions(Bucket=self.target, Prefix=key).get("Versions", [])
        return [self.replica(key, VersionId=each["VersionId"]) for each in reversed(versions)]
