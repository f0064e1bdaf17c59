"""MinIO and Azurite on loopback, with fresh keys and nothing that calls home."""

import base64
import hmac
import secrets
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from email.utils import formatdate
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import boto3
import requests
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from harness.environment import REGION, isolated_environment
from harness.server import free_port
from harness.tools import TOOLS, program
from harness.waiting import wait_until

TIMEOUT = 60


class Minio:
    def __init__(self) -> None:
        self.port = free_port()
        self.access_key, self.secret_key = secrets.token_hex(10), secrets.token_hex(20)
        self.s3: Any = boto3.session.Session().client(
            "s3",
            endpoint_url=f"http://127.0.0.1:{self.port}",
            region_name=REGION,
            aws_access_key_id=self.access_key,
            aws_secret_access_key=self.secret_key,
            config=Config(retries={"total_max_attempts": 1}, request_checksum_calculation="when_required"),
        )

    def options(self, port: int | None = None) -> dict[str, str]:
        """What a tier or a mount needs to reach it, or to reach a proxy of it on `port`."""
        return {
            "endpoint": f"http://127.0.0.1:{port or self.port}",
            "allow_http": "true",
            "region": REGION,
            "access_key_id": self.access_key,
            "secret_access_key": self.secret_key,
        }

    def new_bucket(self) -> str:
        name = f"remote-{secrets.token_hex(6)}"
        self.s3.create_bucket(Bucket=name)
        return name

    def sizes(self, bucket: str) -> dict[str, int]:
        pages = self.s3.get_paginator("list_objects_v2").paginate(Bucket=bucket)
        return {entry["Key"]: entry["Size"] for page in pages for entry in page.get("Contents", [])}

    def is_ready(self) -> bool:
        try:
            return bool(self.new_bucket())
        except (BotoCoreError, ClientError):
            return False


@dataclass(frozen=True)
class Azurite:
    port: int
    key: str
    account: str = "tiers"

    def options(self) -> dict[str, str]:
        return {
            "endpoint": f"http://127.0.0.1:{self.port}/{self.account}",
            "allow_http": "true",
            "account_name": self.account,
            "account_key": self.key,
        }

    def new_container(self) -> str:
        name = f"remote-{secrets.token_hex(6)}"
        self._call("PUT", name, restype="container")
        return name

    def sizes(self, container: str) -> dict[str, int]:
        """Of the first 5000 blobs."""
        listing = ElementTree.fromstring(self._call("GET", container, restype="container", comp="list"))
        return {
            blob.findtext("Name", ""): int(blob.findtext("Properties/Content-Length", ""))
            for blob in listing.iter("Blob")
        }

    def is_ready(self) -> bool:
        try:
            return bool(self.new_container())
        except requests.ConnectionError:
            return False

    def _call(self, method: str, container: str, **query: str) -> bytes:
        """A request without a body, signed with the Shared Key scheme."""
        path = f"/{self.account}/{container}"
        headers = {"x-ms-date": formatdate(usegmt=True), "x-ms-version": "2023-11-03"}
        absent_standard_headers = [""] * 11
        lines = [method, *absent_standard_headers, *(f"{name}:{value}" for name, value in headers.items())]
        lines += [f"/{self.account}{path}", *(f"{name}:{query[name]}" for name in sorted(query))]
        signature = hmac.digest(base64.b64decode(self.key), "\n".join(lines).encode(), "sha256")
        headers["authorization"] = f"SharedKey {self.account}:{base64.b64encode(signature).decode()}"
        url = f"http://127.0.0.1:{self.port}{path}"
        reply = requests.request(method, url, params=query, headers=headers, timeout=TIMEOUT)
        reply.raise_for_status()
        return reply.content


def _installed(path: str) -> Path:
    if not (TOOLS / path).exists():
        raise FileNotFoundError(f"{TOOLS / path} is not installed: run scripts/setup-clients")
    return TOOLS / path


@contextmanager
def _running(
    peer: Minio | Azurite, command: Sequence[str | Path], env: dict[str, str], folder: Path
) -> Iterator[None]:
    log_file = folder / "peer.log"
    with log_file.open("wb") as log:
        process = subprocess.Popen(
            command,
            cwd=folder,
            env=isolated_environment() | {"HOME": str(folder)} | env,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        )

    def is_ready() -> bool:
        if process.poll() is not None:
            raise RuntimeError(f"{command[0]} exited with {process.returncode}:\n{log_file.read_text()}")
        return peer.is_ready()

    try:
        wait_until(is_ready, type(peer).__name__, timeout=TIMEOUT, interval=0.1)
        yield
    finally:
        process.kill()
        process.wait()


@contextmanager
def running_minio(folder: Path) -> Iterator[Minio]:
    minio = Minio()
    command: list[str | Path] = [_installed("minio/bin/minio"), "server", "data"]
    command += ["--address", f"127.0.0.1:{minio.port}"]
    env = {
        "MINIO_ROOT_USER": minio.access_key,
        "MINIO_ROOT_PASSWORD": minio.secret_key,
        "MINIO_UPDATE": "off",
        "MINIO_BROWSER": "off",
        "MINIO_CALLHOME_ENABLE": "off",
    }
    with _running(minio, command, env, folder):
        yield minio


@contextmanager
def running_azurite(folder: Path) -> Iterator[Azurite]:
    azurite = Azurite(free_port(), base64.b64encode(secrets.token_bytes(32)).decode())
    command: list[str | Path] = [program("node"), _installed("azurite/node_modules/.bin/azurite-blob")]
    command += ["--blobHost", "127.0.0.1", "--blobPort", str(azurite.port)]
    command += ["--disableTelemetry", "--inMemoryPersistence", "--skipApiVersionCheck", "--silent"]
    with _running(azurite, command, {"AZURITE_ACCOUNTS": f"{azurite.account}:{azurite.key}"}, folder):
        yield azurite
