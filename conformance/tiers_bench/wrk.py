"""Runs wrk, to fill a bucket or to read from one."""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from bench.errors import BenchError
from harness.server import Server
from harness.tools import TOOLS

FILL_CONNECTIONS = 128
FILL_SECONDS = 1200
GET_CONNECTIONS = 32


@dataclass(frozen=True)
class Load:
    requests: int
    per_second: float
    p99_ms: float


def _run(server: Server, script: Path, connections: int, seconds: int, *arguments: object) -> str:
    command: list[object] = [
        TOOLS / "wrk/bin/wrk",
        "--threads=1",
        f"--connections={connections}",
        f"--duration={seconds}s",
    ]
    command += ["--timeout=60s", "--script", script, server.url, "--"]
    run = subprocess.run([str(word) for word in (*command, *arguments)], capture_output=True, text=True)
    if run.returncode != 0 or run.stderr:
        raise BenchError(f"wrk failed: {run.stderr}{run.stdout}")
    return run.stdout


def fill(server: Server, path_format: str, count: int, body: str, stride: int = 1) -> None:
    """Anonymous PUTs to `path_format % (N * stride)`, for each N below `count`."""
    if count == 0:
        return
    script = Path(__file__).with_name("fill.lua")
    _run(server, script, FILL_CONNECTIONS, FILL_SECONDS, path_format, count, stride, body)


def get(server: Server, urls: list[str], length: int, seconds: int) -> Load:
    """Goes through presigned URLs again and again. Any answer but a 2xx of `length` bytes is an error."""
    paths = server.root / "paths"
    paths.write_text("".join(f"{parts.path}?{parts.query}\n" for parts in map(urlsplit, urls)))
    script = Path(__file__).with_name("get.lua")
    output = _run(server, script, GET_CONNECTIONS, seconds, "GET", paths, "/dev/null", length)
    result = json.loads(output.splitlines()[-1])
    if result["wrong"] or result["socket_errors"] or not result["requests"]:
        raise BenchError(f"some GETs failed: {result}")
    return Load(result["requests"], result["requests"] / result["microseconds"] * 1e6, result["p99"] / 1000)
