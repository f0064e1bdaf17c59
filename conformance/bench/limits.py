"""What the machine allows, whatever the server."""

import hashlib
import os
import random
import tempfile
import time
from collections.abc import Callable, Iterator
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


def _synced_appends(folder: Path, pieces: list[bytes], seconds: float) -> float:
    os.sync()
    with tempfile.TemporaryFile(dir=folder, buffering=0) as file:

        def append() -> None:
            file.writelines(pieces)
            os.fdatasync(file.fileno())

        return _per_second(append, seconds)


def measure(options: Options) -> Iterator[Reading]:
    folder, seconds = options.dir, min(options.seconds, 2)
    for _ in range(options.rounds):
        alone = _synced_appends(folder, [NOISE[:4096]], seconds)
        yield Reading("PUT 4 KiB", f"{LIMIT}: disk, a sync each", "requests/s", alone)
        shared = 32 * _synced_appends(folder, [NOISE[: 32 * 4096]], seconds)
        yield Reading("PUT 4 KiB", f"{LIMIT}: disk, 32 to a sync", "requests/s", shared)
        streamed = 64 * _synced_appends(folder, [NOISE] * 64, seconds)
        yield Reading("PUT 64 MiB", f"{LIMIT}: disk, synced", "MiB/s", streamed)
        hashed = _per_second(lambda: hashlib.md5(NOISE), 1)
        yield Reading("PUT 64 MiB", f"{LIMIT}: MD5 on one core", "MiB/s", hashed)
