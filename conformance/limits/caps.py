"""Caps on the memory and the time that a server takes."""

import re
import resource
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.server import Server

MIB = 1 << 20


def _mebibytes(server: Server, field: str) -> float:
    status = Path(f"/proc/{server.pid}/status").read_text()
    return int(re.findall(rf"{field}:\s+(\d+) kB", status)[0]) / 1024


@contextmanager
def within(server: Server, *, mib: int, seconds: float) -> Iterator[None]:
    """The server's resident memory may grow by so much at its peak."""
    # A limit that has stopped working should end the server, and not the machine.
    resource.prlimit(server.pid, resource.RLIMIT_DATA, (8192 * MIB, 8192 * MIB))
    # This resets the peak.
    Path(f"/proc/{server.pid}/clear_refs").write_text("5")
    before, started = _mebibytes(server, "VmRSS"), time.monotonic()
    yield
    growth, elapsed = _mebibytes(server, "VmHWM") - before, time.monotonic() - started
    print(f"{growth:.0f} MiB, {elapsed:.2f} s")
    assert growth <= mib, f"the server's memory grew by {growth:.0f} MiB, and the cap is {mib}"
    assert elapsed <= seconds, f"it took {elapsed:.1f} s, and the cap is {seconds}"
