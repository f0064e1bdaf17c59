"""One server process on an empty folder, for the length of one workload."""

import re
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPException
from pathlib import Path

from bench.endpoint import Endpoint
from bench.errors import BenchError
from bench.servers import Server

BUCKET = "/bench"
START_TIMEOUT = 120
POLL_INTERVAL = 0.005
PROBE_OBJECT = bytes(4096)
WARM_UP_OBJECTS = 20


class Instance:
    def __init__(
        self, endpoint: Endpoint, folder: Path, process: subprocess.Popen[bytes], began: float
    ) -> None:
        """Waits until the server has made a bucket and stored an object: health routes differ in meaning."""
        self.endpoint = endpoint
        self.folder = folder
        self._process = process
        self._deadline = began + START_TIMEOUT
        self._put_when_ready(BUCKET, b"")
        self._put_when_ready(f"{BUCKET}/first", PROBE_OBJECT)
        self.seconds_to_ready = time.monotonic() - began

    def warm_up(self) -> None:
        """SeaweedFS stores its first object, then stalls or fails writes for some 20 s as it adds volumes."""
        for number in range(WARM_UP_OBJECTS):
            self._put_when_ready(f"{BUCKET}/warm-up/{number}", PROBE_OBJECT)

    def peak_memory_mib(self) -> float:
        status = Path(f"/proc/{self._process.pid}/status").read_text()
        peak = re.search(r"VmHWM:\s*(\d+) kB", status)
        if peak is None:
            raise BenchError("the server has exited")
        return int(peak[1]) / 1024

    def _put_when_ready(self, path: str, body: bytes) -> None:
        while self._process.poll() is None:
            try:
                return self.endpoint.put(path, [body], len(body))
            except (BenchError, ConnectionError):
                if time.monotonic() > self._deadline:
                    raise
                time.sleep(POLL_INTERVAL)
        raise BenchError(f"exited with {self._process.returncode} before it was ready")


@contextmanager
def started(server: Server, parent: Path) -> Iterator[Instance]:
    with tempfile.TemporaryDirectory(dir=parent) as name:
        folder = Path(name).resolve()
        (folder / "data").mkdir()
        launch = server.launch(folder)
        log_file = folder / "server.log"
        with log_file.open("wb") as log:
            began = time.monotonic()
            process = subprocess.Popen(
                [server.binary(), *launch.arguments],
                cwd=folder,
                env=launch.env | {"HOME": str(folder)},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        try:
            yield Instance(launch.endpoint, folder, process, began)
        except (BenchError, OSError, HTTPException) as error:
            log_tail = log_file.read_text(errors="replace")[-2000:]
            raise BenchError(f"{server.title}: {error}\nIts log ends with:\n{log_tail}") from error
        finally:
            # The data is thrown away, so a graceful stop would only cost time.
            process.kill()
            process.wait()
            for leftover in launch.leftovers:
                leftover.unlink(missing_ok=True)
