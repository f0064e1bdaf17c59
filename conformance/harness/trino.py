"""A one-node Trino on loopback, in which one warehouse is the catalog `lake`."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from trino.dbapi import Connection

from harness.catalog import catalog_properties
from harness.environment import REGION, isolated_environment
from harness.server import Server, free_port
from harness.tools import TOOLS
from harness.waiting import wait_until

INSTALLATION = TOOLS / "trino"
HOME = INSTALLATION / "opt/trino-server"
HOST = "127.0.0.1"
START_TIMEOUT = 280
STARTED = "======== SERVER STARTED ========"
# The quick compiler alone halves the start, and no query here runs long enough to need the other.
JVM_OPTIONS = ["-Xmx1g", "-XX:+UseG1GC", "-XX:TieredStopAtLevel=1", "-Djdk.attach.allowAttachSelf=true"]


class Trino:
    def __init__(self, port: int) -> None:
        self._connection = Connection(HOST, port, user="tests", catalog="lake", timezone="UTC")

    def run(self, statement: str) -> list[tuple[Any, ...]]:
        return [tuple(row) for row in self._connection.cursor().execute(statement).fetchall()]


@contextmanager
def trino_on_catalog(
    scratch: Path, server: Server, warehouse: str, *, catalog_file: str | None = None
) -> Iterator[Trino]:
    """`catalog_file` replaces the catalog's settings, and may name the server's variables."""
    if not HOME.is_dir():
        raise FileNotFoundError("Trino is not installed: run scripts/setup-clients trino")
    port = free_port()
    _write_properties(scratch / "etc/config.properties", _node_settings(port))
    _write_properties(scratch / "etc/catalog/lake.properties", _catalog_settings(server, warehouse))
    if catalog_file:
        (scratch / "etc/catalog/lake.properties").write_text(catalog_file)
    # Loading only this plugin saves most of the start.
    (scratch / "plugin").mkdir()
    (scratch / "plugin/iceberg").symlink_to(HOME / "plugin/iceberg")

    command = [str(INSTALLATION / "bin/java"), *JVM_OPTIONS, "-Dconfig=etc/config.properties"]
    command += ["-cp", f"{HOME}/lib/*", "io.trino.server.TrinoServer"]
    log_file = scratch / "trino.log"
    with log_file.open("wb") as log:
        process = subprocess.Popen(
            command,
            cwd=scratch,
            env=isolated_environment() | server.env,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        )
    try:
        wait_until(lambda: _has_started(process, log_file), "Trino", timeout=START_TIMEOUT)
        yield Trino(port)
    finally:
        process.kill()
        process.wait()


def _node_settings(port: int) -> dict[str, str]:
    return {
        "node.environment": "tests",
        "node.bind-ip": HOST,
        "node.internal-address": HOST,
        "http-server.http.port": str(port),
        "discovery.uri": f"http://{HOST}:{port}",
        "web-ui.enabled": "false",
    }


def _catalog_settings(server: Server, warehouse: str) -> dict[str, str]:
    catalog = catalog_properties(server, warehouse)
    return {
        "connector.name": "iceberg",
        "iceberg.catalog.type": "rest",
        "iceberg.rest-catalog.uri": catalog["uri"],
        "iceberg.rest-catalog.warehouse": catalog["warehouse"],
        "iceberg.rest-catalog.security": "OAUTH2",
        "iceberg.rest-catalog.oauth2.credential": catalog["credential"],
        # conda-forge's newest Trino, 434, takes neither keys nor an endpoint from a catalog.
        "fs.hadoop.enabled": "false",
        "fs.native-s3.enabled": "true",
        "s3.endpoint": server.url,
        "s3.region": REGION,
        "s3.path-style-access": "true",
        "s3.aws-access-key": server.access_key,
        "s3.aws-secret-key": server.secret_key,
    }


def _write_properties(file: Path, settings: dict[str, str]) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))


def _has_started(process: subprocess.Popen[bytes], log_file: Path) -> bool:
    log = log_file.read_text(errors="replace")
    if process.poll() is not None:
        raise RuntimeError(f"Trino exited with {process.returncode}:\n{log[-4000:]}")
    return STARTED in log
