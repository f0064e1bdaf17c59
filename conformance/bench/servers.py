"""The servers under comparison, and how each is started on loopback."""

import json
import socket
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from bench.endpoint import HOST, Endpoint
from harness.tools import TOOLS, nunatak_binary

PEERS = TOOLS / "peers/bin"


@dataclass(frozen=True)
class Launch:
    endpoint: Endpoint
    arguments: list[str]
    env: dict[str, str] = field(default_factory=dict)
    # What the server leaves outside its folder when it is killed.
    leftovers: list[Path] = field(default_factory=list)


@dataclass(frozen=True)
class Server:
    title: str
    syncs: str
    binary: Callable[[], Path]
    version_argument: str
    # Takes the server's working folder, in which `data` exists and is empty.
    launch: Callable[[Path], Launch]


def free_ports(count: int) -> list[int]:
    with ExitStack() as held:
        return [held.enter_context(socket.create_server((HOST, 0))).getsockname()[1] for _ in range(count)]


def launch_nunatak(_folder: Path) -> Launch:
    endpoint = Endpoint(*free_ports(1))
    env = {"NUNATAK_ACCESS_KEY": endpoint.access_key, "NUNATAK_SECRET_KEY": endpoint.secret_key}
    return Launch(endpoint, ["serve", "--data", "data", "--listen", endpoint.address], env)


def launch_minio(_folder: Path) -> Launch:
    endpoint = Endpoint(*free_ports(1))
    env = {
        "MINIO_ROOT_USER": endpoint.access_key,
        "MINIO_ROOT_PASSWORD": endpoint.secret_key,
        "MINIO_UPDATE": "off",
        "MINIO_BROWSER": "off",
    }
    return Launch(endpoint, ["server", "data", "--address", endpoint.address], env)


def launch_seaweedfs(folder: Path) -> Launch:
    roles = ("s3", "master", "volume", "filer")
    flags = [f"{role}.port{twin}" for role in roles for twin in ("", ".grpc")]
    ports = dict(zip(flags, free_ports(len(flags)), strict=True))
    endpoint = Endpoint(ports["s3.port"])
    identity = {
        "name": "bench",
        "credentials": [{"accessKey": endpoint.access_key, "secretKey": endpoint.secret_key}],
        "actions": ["Admin", "Read", "Write", "List"],
    }
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    settings = ports | {
        "dir": "data",
        "ip": HOST,
        "ip.bind": HOST,
        "master.telemetry": "false",
        "master.volumeSizeLimitMB": 256,
        "volume.max": 3000,
        "filer.localSocket": "filer.sock",
        "s3.localSocket": "s3.sock",
        "s3.config": "s3.json",
        "s3.port.iceberg": 0,
    }
    arguments = ["server", "-s3", *(f"-{name}={value}" for name, value in settings.items())]
    sockets = [Path(f"/tmp/seaweedfs-{role}-grpc-{ports[f'{role}.port.grpc']}.sock") for role in roles]
    return Launch(endpoint, arguments, leftovers=sockets)


SERVERS = {
    "nunatak": Server("Nunatak", "data and metadata", nunatak_binary, "--version", launch_nunatak),
    "minio": Server(
        "MinIO", "its files, not their folder", lambda: PEERS / "minio", "--version", launch_minio
    ),
    "seaweedfs": Server("SeaweedFS", "nothing", lambda: PEERS / "weed", "version", launch_seaweedfs),
}
