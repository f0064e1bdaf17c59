"""One server process on a folder of its own."""

import os
import re
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPException
from pathlib import Path

from bench.errors import BenchError
from bench.servers import Server

BUCKET = "bench"
START_TIMEOUT = 120
POLL_INTERVAL = 0.005
PROBE_OBJECT = bytes(4096)
WARM_UP_OBJECTS = 20


class Instance:
    def __init__(self, server: Server, folder: Path) -> None:
        self.server, self.folder = server, folder
        (folder / "data").mkdir()
        self.launch = server.launch(folder)
        self.endpoint = self.launch.endpoint
        self.start()

    def start(self) -> None:
        self._began = time.monotonic()
        with (self.folder / "server.log").open("ab") as log:
            self._process = subprocess.Popen(
                [self.server.binary(), *self.launch.arguments],
                cwd=self.folder,
                env=self.launch.env | {"HOME": str(self.folder)},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def kill(self) -> None:
        self._signal(signal.SIGKILL)
        self._process.wait()

    def store_first_object(self) -> float:
        """The seconds from the start until then. Health routes differ in meaning."""
        self.put_when_ready(f"/{BUCKET}/first", PROBE_OBJECT)
        return time.monotonic() - self._began

    def warm_up(self) -> None:
        """SeaweedFS stores its first object, then stalls or fails writes for some 20 s as it adds volumes."""
        for number in range(WARM_UP_OBJECTS):
            self.put_when_ready(f"/{BUCKET}/warm-up/{number}", PROBE_OBJECT)

    def pause(self) -> None:
        self._signal(signal.SIGSTOP)

    @contextmanager
    def alone(self) -> Iterator["Instance"]:
        """A paused server's turn. No other runs meanwhile, and none has left the disk anything to write."""
        os.sync()
        self._signal(signal.SIGCONT)
        try:
            yield self
        except (BenchError, OSError, HTTPException) as error:
            log = (self.folder / "server.log").read_text(errors="replace")[-2000:]
            raise BenchError(f"{self.server.title}: {error}\nIts log ends with:\n{log}") from error
        finally:
            self.pause()

    def cpu_seconds(self) -> float:
        times = [(path / "stat").read_text().rpartition(")")[2].split()[11:13] for path in self._processes()]
        return sum(int(ticks) for pair in times for ticks in pair) / os.sysconf("SC_CLK_TCK")

    def bytes_from_drive(self) -> int:
        text = "".join((path / "io").read_text() for path in self._processes())
        return sum(map(int, re.findall(r"^read_bytes: (\d+)", text, re.MULTILINE)))

    def memory_mib(self, field: str = "VmHWM") -> float:
        """By default the highest resident size since `forget_peak`."""
        text = "".join((path / "status").read_text() for path in self._processes())
        return sum(int(kib) for kib in re.findall(rf"{field}:\s*(\d+) kB", text)) / 1024

    def forget_peak(self) -> None:
        for path in self._processes():
            (path / "clear_refs").write_text("5")

    def put_when_ready(self, path: str, body: bytes) -> None:
        deadline = time.monotonic() + START_TIMEOUT
        while self._process.poll() is None:
            try:
                return self.endpoint.put(path, [body], len(body))
            except (BenchError, ConnectionError):
                if time.monotonic() > deadline:
                    raise
                time.sleep(POLL_INTERVAL)
        raise BenchError(f"exited with {self._process.returncode} before it was ready")

    def _signal(self, number: int) -> None:
        if self._process.poll() is None:
            os.killpg(self._process.pid, number)

    def _processes(self) -> list[Path]:
        if self._process.poll() is not None:
            raise BenchError("the server has exited")
        pid = self._process.pid
        children = Path(f"/proc/{pid}/task/{pid}/children")
        return [
            Path(f"/proc/{each}")
            for each in [pid, *(children.read_text().split() if children.exists() else [])]
        ]


@contextmanager
def launched(server: Server, parent: Path) -> Iterator[Instance]:
    with tempfile.TemporaryDirectory(dir=parent) as name:
        instance = Instance(server, Path(name).resolve())
        try:
            yield instance
        finally:
            # The data is thrown away, so a graceful stop would only cost time.
            instance.kill()
            for leftover in instance.launch.leftovers:
                leftover.unlink(missing_ok=True)


@contextmanager
def started(server: Server, parent: Path) -> Iterator[Instance]:
    """Paused, with a bucket that takes writes."""
    with launched(server, parent) as instance:
        with instance.alone():
            instance.launch.set_up()
            instance.put_when_ready(f"/{BUCKET}", b"")
            instance.warm_up()
        yield instance
