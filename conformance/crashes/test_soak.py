"""A steady load on a working set of fixed size must not make the server grow."""

import contextlib
import os
import random
import time
from pathlib import Path

import pytest

from crashes.client import Client
from crashes.objects import BUCKET, FILE, INLINE, SMALL, Bucket, Object, Upload
from crashes.tables import Namespace, Renamed, Table
from wire.objects import MIB

STEPS_PER_SECOND = 40
# A snapshot lasts 10 seconds and an orphan 26.
ENV = {"NUNATAK_DAY": "2s"}
CONFIG = '[storage]\ngrace = "1s"\n[maintenance]\nquiet = "1s"\n'
# How far the last third's peak may be above the middle third's: a share of it, and a constant.
ALLOWANCES = {"memory, MiB": (0.05, 16), "descriptors": (0.05, 8), "disk, MiB": (0.10, 16)}


def disk_use(folder):
    blocks = 0
    for parent, _, files in os.walk(folder):
        for path in [parent, *(os.path.join(parent, name) for name in files)]:
            with contextlib.suppress(FileNotFoundError):
                blocks += os.stat(path).st_blocks
    return blocks * 512


def measure(server):
    process = Path(f"/proc/{server.pid}")
    resident = int((process / "statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    figures = resident // MIB, len(os.listdir(process / "fd")), disk_use(server.data_dir) // MIB
    return dict(zip(ALLOWANCES, figures, strict=True))


def growth(samples):
    """The figures that grew. Peaks are compared, since journals and compactions make a sawtooth."""
    third, grown = len(samples) // 3, []
    for name, (share, constant) in ALLOWANCES.items():
        first, middle, last = (max(each[name] for each in samples[n * third :][:third]) for n in range(3))
        print(f"{name}: peaks of {first} in the warm-up, then {middle}, then {last}")
        if last > middle * (1 + share) + constant:
            grown.append(name)
    return grown


def test_a_slow_leak_is_told_from_a_sawtooth():
    samples = [
        {"memory, MiB": 300 + n % 50, "descriptors": 40 + n // 10, "disk, MiB": 500} for n in range(360)
    ]
    assert growth(samples) == ["descriptors"]


@pytest.mark.long
@pytest.mark.timeout(0)
def test_memory_descriptors_and_disk_use_stay_flat(new_server):
    seconds = 60 * float(os.environ.get("SOAK_MINUTES", "30"))
    server, choices = new_server(config=CONFIG, env=ENV), random.Random(0)
    namespaces = [Namespace(name, range(2, 2_000)) for name in ("here", "there")]
    tables = [Table("here", f"table{n}") for n in range(3)]
    # The inline bodies pass 2 MiB a second through the journal, and are read back through the cache.
    groups = {
        (*(Object(f"inline-{n}", INLINE, ["STANDARD"]) for n in range(800)),): 55,
        (*(Object(f"small-{n}", SMALL) for n in range(1_000)),): 25,
        (*(Object(f"file-{n}", FILE) for n in range(100)),): 10,
        (*(Upload(f"upload-{n}-", 1) for n in range(5)),): 3,
        (*namespaces, Renamed("wanderer", ("here", "there"))): 4,
        (*tables,): 3,
    }
    with Client(server) as client:
        for subject in [Bucket(BUCKET), *namespaces]:
            subject.change(client, choices)
    samples, steps, start = [], 0, time.monotonic()
    while time.monotonic() < start + seconds:
        # A connection each time, so that a leak for each connection shows too.
        with Client(server) as client:
            for group in choices.choices(list(groups), list(groups.values()), k=STEPS_PER_SECOND):
                subject = choices.choice(group)
                subject.settle(client)
                subject.change(client, choices)
                steps += 1
                time.sleep(max(0, start + steps / STEPS_PER_SECOND - time.monotonic()))
        samples.append(measure(server))
        if len(samples) % 60 == 0:
            print(f"{time.monotonic() - start:5.0f} s: {samples[-1]}", flush=True)
    compactions = sum(len(table.compactions) for table in tables)
    print(f"{steps} reads and changes in {seconds:.0f} s, and {compactions} compactions")
    assert growth(samples) == []
    assert compactions
