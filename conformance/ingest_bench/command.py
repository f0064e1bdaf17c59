"""Times one client command, and watches the memory of both ends."""

import json
import re
import subprocess
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from threading import Event
from typing import IO, Any

from bench.errors import BenchError
from harness.server import Server
from harness.tools import nunatak_binary

WATCH_INTERVAL = 0.05


@dataclass(frozen=True)
class Run:
    """The memory is each process's highest resident size (VmHWM) since its start."""

    reply: Any
    seconds: float
    server_mib: float
    client_mib: float


def run(server: Server, *arguments: str | Path, stdin: Iterable[bytes] = ()) -> Run:
    """Runs `nunatak ARGUMENTS --json`. Not `Server.cli`, whose time limit is meant for tests."""
    command = [str(nunatak_binary()), *map(str, arguments), "--json"]
    env = server.client_env() | server.env | {"NUNATAK_URL": server.url}
    ended = Event()
    with TemporaryFile() as output, TemporaryFile() as errors, ThreadPoolExecutor(1) as pool:
        started = time.perf_counter()
        with subprocess.Popen(
            command, env=env, stdin=subprocess.PIPE, stdout=output, stderr=errors
        ) as client:
            client_mib = pool.submit(_watch, client.pid, ended)
            try:
                _feed(client, stdin)
                status = client.wait()
                seconds = time.perf_counter() - started
            finally:
                ended.set()
                client.kill()
        if status != 0:
            raise BenchError(f"`nunatak {arguments[0]}` failed: {_content(errors)[-2000:]}")
        if (server_mib := _peak_memory_mib(server.pid)) is None:
            raise BenchError("the server has exited")
        return Run(json.loads(_content(output)), seconds, server_mib, client_mib.result())


def _feed(client: subprocess.Popen[bytes], chunks: Iterable[bytes]) -> None:
    assert client.stdin is not None
    # A client that stops reading has failed, and says why itself.
    with suppress(BrokenPipeError), client.stdin as pipe:
        pipe.writelines(chunks)


def _watch(pid: int, ended: Event) -> float:
    """Polls, because the figure that `wait4` gives includes this process's memory before the `exec`."""
    peak = 0.0
    while not ended.wait(WATCH_INTERVAL):
        peak = _peak_memory_mib(pid) or peak
    return peak


def _peak_memory_mib(pid: int) -> float | None:
    try:
        peak = re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    except (FileNotFoundError, ProcessLookupError):
        return None
    return int(peak[1]) / 1024 if peak else None


def _content(file: IO[bytes]) -> str:
    file.seek(0)
    return file.read().decode(errors="replace")
