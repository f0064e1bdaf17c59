"""`nunatak pull` from one warehouse into another. Every endpoint is stated, and is on loopback."""

import json
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from harness.environment import REGION, isolated_environment
from harness.protocols import ACCOUNT
from harness.server import COMMAND_TIMEOUT
from harness.tools import nunatak_binary
from harness.warehouse import Warehouse


@dataclass
class Outcome:
    status: int
    stdout: str
    stderr: str

    @property
    def tables(self) -> dict[str, Any]:
        return {table["table"]: table for table in json.loads(self.stdout)["tables"]}

    @property
    def statuses(self) -> dict[str, str]:
        return {name: table["status"] for name, table in self.tables.items()}

    @property
    def events(self) -> Any:
        return self.tables["sales.events"]


def outcome_of(process: subprocess.Popen[str]) -> Outcome:
    stdout, stderr = process.communicate(timeout=COMMAND_TIMEOUT)
    return Outcome(process.returncode, stdout, stderr)


def signing_keys(source: Warehouse) -> dict[str, str]:
    return {
        "NUNATAK_SOURCE_ACCESS_KEY": source.server.access_key,
        "NUNATAK_SOURCE_SECRET_KEY": source.server.secret_key,
    }


class Pull:
    """A test may change `options` and `env`. By REST, it logs in by OAuth and has no keys for the files."""

    def __init__(self, source: Warehouse, target: Warehouse, protocol: str = "rest") -> None:
        old, new = source.server, target.server
        warehouses = {
            "rest": source.name,
            "s3tables": source.arn,
            "glue": f"{ACCOUNT}:s3tablescatalog/{source.name}",
        }
        self.bucket = target.name
        self.options = {
            "--catalog": protocol,
            "--endpoint": f"{old.url}/iceberg" if protocol == "rest" else old.url,
            "--warehouse": warehouses[protocol],
            "--region": REGION,
            "--s3-endpoint": old.url,
        }
        oauth = {"NUNATAK_SOURCE_CREDENTIAL": f"{old.access_key}:{old.secret_key}"}
        self.env = oauth if protocol == "rest" else signing_keys(source)
        self.caller = {
            "NUNATAK_URL": new.url,
            "NUNATAK_ACCESS_KEY": new.access_key,
            "NUNATAK_SECRET_KEY": new.secret_key,
        }

    @contextmanager
    def running(self, *flags: str, as_json: bool = True) -> Iterator[subprocess.Popen[str]]:
        options = [part for option in self.options.items() for part in option]
        command = [str(nunatak_binary()), "pull", self.bucket, *options, *flags, *["--json"] * as_json]
        env = isolated_environment() | self.caller | self.env
        pipe = subprocess.PIPE
        with subprocess.Popen(command, env=env, stdout=pipe, stderr=pipe, text=True) as process:
            try:
                yield process
            finally:
                process.kill()

    def attempt(self, *flags: str, as_json: bool = True) -> Outcome:
        with self.running(*flags, as_json=as_json) as process:
            return outcome_of(process)

    def run(self, *flags: str, as_json: bool = True) -> Outcome:
        outcome = self.attempt(*flags, as_json=as_json)
        if outcome.status != 0:
            raise RuntimeError(f"the pull exited with {outcome.status}: {outcome.stderr}")
        return outcome
