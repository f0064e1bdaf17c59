"""A server that runs under strace."""

import os
import shlex
import signal
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from unittest.mock import patch

from harness.server import Server
from harness.tools import nunatak_binary, program
from harness.waiting import wait_until


class TracedServer(Server):
    """`options` are strace's. Each start writes `trace` anew, and with no options it is not traced."""

    def __init__(self, root: Path, options: Sequence[str] = (), **settings: Any) -> None:
        super().__init__(root.resolve(), **settings)
        self.options = options
        self.trace = self.root / "trace"

    def start(self) -> None:
        if not self.options:
            return super().start()
        # With -D the server stays our own child, and no right to attach to a process is needed.
        strace = [program("strace"), "-D", "-f", "--seccomp-bpf", "-o", self.trace, *self.options]
        wrapper = self.root / "traced-nunatak"
        wrapper.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, [*strace, nunatak_binary()]))} "$@"\n')
        wrapper.chmod(0o755)
        with patch.dict(os.environ, NUNATAK_BIN=str(wrapper)):
            super().start()

    def kill_between_calls(self) -> None:
        """Stops every thread first, so that the trace has the result of each call."""
        pid = self.pid
        os.kill(pid, signal.SIGSTOP)

        def has_stopped() -> bool:
            threads = {int(name) for name in os.listdir(f"/proc/{pid}/task")}
            return threads <= self._threads_saying(b"--- stopped by SIGSTOP ---")

        try:
            wait_until(has_stopped, "the server's threads to stop", interval=0.01)
        finally:
            self.kill()
        wait_until(lambda: pid in self._threads_saying(b"+++ killed by"), "the trace's end", interval=0.01)

    def _threads_saying(self, words: bytes) -> set[int]:
        with self.trace.open("rb") as trace:
            trace.seek(max(0, self.trace.stat().st_size - (64 << 20)))
            return {int(line.split()[0]) for line in trace if words in line[:100]}
