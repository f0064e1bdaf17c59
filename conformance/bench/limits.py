"""What the machine allows, whatever the server."""

import fcntl
import hashlib
import mmap
import os
import random
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench.load import MIB
from bench.options import Options
from bench.reading import LIMIT, Reading

NOISE = random.Random(0).randbytes(MIB)


def _per_second(step: Callable[[], object], seconds: float) -> float:
    began, steps = time.monotonic(), 0
    while time.monotonic() - began < seconds:
        step()
        steps += 1
    return steps / (time.monotonic() - began)


def _synced_appends(folder: Path, piece: bytes, seconds: float) -> float:
    os.sync()
    with tempfile.TemporaryFile(dir=folder, buffering=0) as file:

        def append() -> None:
            file.write(piece)
            os.fdatasync(file.fileno())

        return _per_second(append, seconds)


def _direct_mib_per_second(folder: Path, seconds: float) -> float:
    """Two streams, each synced after 64 MiB. The page cache would be slower than the drive."""

    def stream(_number: int) -> float:
        with tempfile.TemporaryFile(dir=folder, buffering=0) as file, mmap.mmap(-1, MIB) as aligned:
            fcntl.fcntl(file, fcntl.F_SETFL, os.O_DIRECT)
            aligned.write(NOISE)

            def append() -> None:
                for _ in range(64):
                    file.write(aligned)
                os.fdatasync(file.fileno())

            return 64 * _per_second(append, seconds)

    os.sync()
    with ThreadPoolExecutor(2) as threads:
        return sum(threads.map(stream, range(2)))


def measure(options: Options) -> Iterator[Reading]:
    folder, seconds = options.dir, min(options.seconds, 2)
    for _ in range(options.rounds):
        alone = _synced_appends(folder, NOISE[:4096], seconds)
        yield Reading("PUT 4 KiB", f"{LIMIT}: disk, a sync each", "requests/s", alone)
        shared = 32 * _synced_appends(folder, NOISE[: 32 * 4096], seconds)
        yield Reading("PUT 4 KiB", f"{LIMIT}: disk, 32 to a sync", "requests/s", shared)
        streamed = _direct_mib_per_second(folder, seconds)
        yield Reading("PUT 64 MiB", f"{LIMIT}: disk, synced", "MiB/s", streamed)
        hashed = _per_second(lambda: hashlib.md5(NOISE), 1)
        yield Reading("PUT 64 MiB", f"{LIMIT}: MD5 on one core", "MiB/s", hashed)
