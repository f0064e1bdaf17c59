"""Runs wrk with load.lua."""

import json
import subprocess
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from bench.errors import BenchError
from bench.instance import Instance
from bench.servers import PEERS


@dataclass(frozen=True)
class Load:
    requests: int
    per_second: float
    p99_ms: float


def apply_load(
    instance: Instance,
    method: str,
    paths: Iterable[str],
    *,
    connections: int,
    seconds: int,
    body: bytes = b"",
    reply_length: int = 0,
) -> Load:
    """Goes through `paths` in order, again and again. Any answer but a 2xx of `reply_length` is an error."""
    paths_file, body_file = instance.folder / "paths", instance.folder / "body"
    with paths_file.open("w") as file:
        file.writelines(f"{instance.endpoint.presign(method, path)}\n" for path in paths)
    body_file.write_bytes(body)

    command: list[str | Path] = [PEERS / "wrk", "--threads=1", f"--connections={connections}"]
    command += [f"--duration={seconds}s", "--timeout=60s", "--script", Path(__file__).with_name("load.lua")]
    command += [f"http://{instance.endpoint.address}", "--", method, paths_file, body_file, str(reply_length)]
    run = subprocess.run(command, capture_output=True, text=True)
    if run.returncode != 0 or run.stderr:
        raise BenchError(f"wrk failed: {run.stderr}{run.stdout}")

    result = json.loads(run.stdout.splitlines()[-1])
    if result["wrong"]:
        raise BenchError(
            f"{result['wrong']} of {result['requests']} answers to {method} had the wrong status or length; "
            f"the last had status {result['last_wrong_status']}"
        )
    if result["socket_errors"] or not result["requests"]:
        raise BenchError(f"{result['requests']} answers to {method}, {result['socket_errors']} socket errors")
    return Load(result["requests"], result["requests"] / result["microseconds"] * 1e6, result["p99"] / 1000)
