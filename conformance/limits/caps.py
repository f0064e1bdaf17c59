"""Caps on the memory and the time that a server takes."""

import os
import re
import resource
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.server import Server

MIB = 1 << 20


def _mebibytes(server: Server, field: str) -> float:
    status = Path(f"/proc/{server.pid}/status").read_text()
    return int(re.findall(rf"{field}:\s+(\d+) kB", status)[0]) / 1024


def _processor_seconds(server: Server) -> float:
    user, system = Path(f"/proc/{server.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


@contextmanager
def within(server: Server, *, mib: int, seconds: float) -> Iterator[None]:
    """The server's resident memory may grow by so much at its peak.

    The time is processor time, which a busy machine does not stretch. The clients' timeouts catch a hang.
    """
    # A limit that has stopped working should end the server, and not the machine.
    resource.prlimit(server.pid, resource.RLIMIT_DATA, (8192 * MIB, 8192 * MIB))
    # This resets the peak.
    Path(f"/proc/{server.pid}/clear_refs").write_text("5")
    before, started = _mebibytes(server, "VmRSS"), _processor_seconds(server)
    yield
    growth, spent = _mebibytes(server, "VmHWM") - before, _processor_seconds(server) - started
    print(f"{growth:.0f} MiB, {spent:.2f} s")
    assert growth <= mib, f"the server's memory grew by {growth:.0f} MiB, and the cap is {mib}"
    assert spent <= seconds, f"it took {spent:.1f} s of processor time, and the cap is {seconds}"
