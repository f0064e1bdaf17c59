"""A small disk of a server's own: a tmpfs in a mount namespace, which needs no privilege."""

import errno
import os
import shlex
import subprocess
from pathlib import Path
from typing import Self
from unittest.mock import patch

from harness.server import Server
from harness.tools import nunatak_binary


def can_mount(folder: Path) -> bool:
    try:
        probe = ["unshare", "-rm", "mount", "-t", "tmpfs", "tmpfs", str(folder)]
        return subprocess.run(probe, capture_output=True).returncode == 0
    except FileNotFoundError:
        return False


class ServerOnSmallDisk(Server):
    """The disk outlives restarts, since another process holds the namespace."""

    def __init__(self, root: Path, mebibytes: int, config: str) -> None:
        super().__init__(root, config=config)
        mount_point = root / "disk"
        mount_point.mkdir()
        self.data_dir = mount_point / "data"
        script = f'mount -t tmpfs -o size={mebibytes}m tmpfs "$0" && echo mounted && exec cat'
        self._holder = subprocess.Popen(
            ["unshare", "-rm", "sh", "-c", script, mount_point], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        assert self._holder.stdout and self._holder.stdout.readline() == b"mounted\n"
        self.disk = Path(f"/proc/{self._holder.pid}/root{mount_point}")
        """The mount point, as it is seen from outside."""
        enter = f"nsenter --target {self._holder.pid} --user --mount --preserve-credentials"
        self._launcher = root / "launcher"
        self._launcher.write_text(f'#!/bin/sh\nexec {enter} {shlex.quote(str(nunatak_binary()))} "$@"\n')
        self._launcher.chmod(0o700)

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_exception: object) -> None:
        try:
            self.stop()
        finally:
            self._holder.communicate()

    def start(self) -> None:
        with patch.dict(os.environ, NUNATAK_BIN=str(self._launcher)):
            super().start()

    def fill(self, leaving: int = 0) -> None:
        """Takes all that is free, as another program might."""
        with (self.disk / "filler").open("ab", buffering=0) as filler:
            try:
                while filler.write(bytes(1 << 20)):
                    continue
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise
            filler.truncate(filler.tell() - leaving)

    def make_room(self) -> None:
        (self.disk / "filler").unlink()
