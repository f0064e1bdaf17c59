"""The servers under comparison, and how each is started on loopback."""

import json
import re
import secrets
import socket
import subprocess
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from bench.endpoint import HOST, REGION, Endpoint
from bench.errors import BenchError
from bench.reading import OURS
from harness.tools import TOOLS, nunatak_binary

PEERS = TOOLS / "peers/bin"
SET_UP_TIMEOUT = 60


@dataclass(frozen=True)
class Launch:
    endpoint: Endpoint
    arguments: list[str]
    env: dict[str, str] = field(default_factory=dict)
    # Runs once the process has started.
    set_up: Callable[[], None] = lambda: None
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
    # A second configuration of a peer, which reads no differently.
    only_puts: bool = False

    def version(self) -> str:
        installed = (PEERS.parent / "conda-meta").glob(f"{self.binary().name}-[0-9]*.json")
        if package := next(installed, None):
            return package.name.split("-")[1]
        command = [str(self.binary()), self.version_argument]
        banner = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        version = re.search(r"RELEASE\.\S+|\d+\.\d+\S*", banner)
        return version[0] if version else "unknown"


def free_ports(count: int) -> list[int]:
    with ExitStack() as held:
        return [held.enter_context(socket.create_server((HOST, 0))).getsockname()[1] for _ in range(count)]


def _administer(folder: Path, command: list[str | Path], text: str = "", wanted: str = "") -> str:
    """Tries until the server is up, and the command prints `wanted`."""
    deadline = time.monotonic() + SET_UP_TIMEOUT
    while True:
        run = subprocess.run(command, cwd=folder, input=text, capture_output=True, text=True)
        if run.returncode == 0 and wanted in run.stdout:
            return run.stdout
        if time.monotonic() > deadline:
            raise BenchError(f"{command} failed: {run.stdout}{run.stderr}")
        time.sleep(0.1)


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
        "MINIO_SCANNER_SPEED": "slowest",
    }
    return Launch(endpoint, ["server", "data", "--address", endpoint.address], env)


def launch_seaweedfs(folder: Path, *, syncs: bool = False, iceberg_port: int = 0) -> Launch:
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
        "s3.port.iceberg": iceberg_port,
    }

    def set_up() -> None:
        if syncs:
            at = [
                f"-{role}={HOST}:{ports[f'{role}.port']}.{ports[f'{role}.port.grpc']}" for role in roles[1::2]
            ]
            rule = "fs.configure -locationPrefix=/buckets/ -fsync -apply\n"
            _administer(folder, [PEERS / "weed", "shell", *at], rule, "fsync")

    arguments = ["server", "-s3", *(f"-{name}={value}" for name, value in settings.items())]
    sockets = [Path(f"/tmp/seaweedfs-{role}-grpc-{ports[f'{role}.port.grpc']}.sock") for role in roles]
    return Launch(endpoint, arguments, set_up=set_up, leftovers=sockets)


def launch_garage(folder: Path, *, syncs: bool = False) -> Launch:
    port, rpc_port = free_ports(2)
    endpoint = Endpoint(port)
    settings = {
        "metadata_dir": "data/meta",
        "data_dir": "data/blocks",
        "db_engine": "lmdb",
        "replication_factor": 1,
        "compression_level": "none",
        "metadata_fsync": syncs,
        "data_fsync": syncs,
        "rpc_bind_addr": f"{HOST}:{rpc_port}",
        "rpc_public_addr": f"{HOST}:{rpc_port}",
        "rpc_secret": secrets.token_hex(32),
        "s3_api.s3_region": REGION,
        "s3_api.api_bind_addr": endpoint.address,
    }
    lines = [f"{name} = {json.dumps(value)}\n" for name, value in settings.items()]
    (folder / "garage.toml").write_text("".join(lines))

    def set_up() -> None:
        def garage(arguments: str) -> str:
            return _administer(folder, [PEERS / "garage", "-c", "garage.toml", *arguments.split()])

        garage(f"layout assign -z one -c 1T {garage('node id -q')[:16]}")
        garage("layout apply --version 1")
        garage(f"key import --yes {endpoint.access_key} {endpoint.secret_key}")
        garage(f"key allow --create-bucket {endpoint.access_key}")

    return Launch(endpoint, ["-c", "garage.toml", "server"], {"RUST_LOG": "warn"}, set_up)


def _peer(program: str) -> Callable[[], Path]:
    return lambda: PEERS / program


SERVERS = {
    "nunatak": Server(OURS, "Data and metadata", nunatak_binary, "--version", launch_nunatak),
    "minio": Server("MinIO", "Its files, not their folder", _peer("minio"), "--version", launch_minio),
    "seaweedfs": Server("SeaweedFS", "Nothing", _peer("weed"), "version", launch_seaweedfs),
    "seaweedfs-synced": Server(
        "SeaweedFS, synced",
        "Data, not metadata",
        _peer("weed"),
        "version",
        partial(launch_seaweedfs, syncs=True),
        only_puts=True,
    ),
    "garage": Server("Garage", "Nothing", _peer("garage"), "--version", launch_garage),
    "garage-synced": Server(
        "Garage, synced",
        "Data and metadata",
        _peer("garage"),
        "--version",
        partial(launch_garage, syncs=True),
        only_puts=True,
    ),
}
