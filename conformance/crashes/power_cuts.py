"""Cuts the power at seeded points of a recording, and starts the real server on what is left."""

import re
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from random import Random

from crashes.client import CUT_OFF, Client, succeeded
from crashes.disk import Disk, Luck
from crashes.events import Answer, Sync, Trace
from crashes.recording import Recording
from crashes.subject import Lost
from harness.server import Server

ODDS = [0, 0.3, 0.7, 0.7, 0.95, 0.95, 1]
MEMORY = Path("/dev/shm")
# Docker's default of 64 MiB is too little.
MEMORY_NEEDED = 1 << 30
CONFIG = '[maintenance]\nquiet = "24h"\n'


def kind_of(path: str) -> str:
    """A path without its generated names, such as `data/meta/*.jnl`."""
    return re.sub(r"[0-9a-fA-F-]*\d[0-9a-fA-F-]*|\.tmp\w+|\b[a-f]{2}\b", "*", path)


@dataclass(frozen=True)
class Failure:
    seed: int
    place: str
    cause: str

    def __str__(self) -> str:
        return f"seed {self.seed}, {self.place}: {self.cause}"


class Points:
    """Where to cut. Most events are writes of bulk data, so an even choice would miss the rare steps."""

    def __init__(self, trace: Trace) -> None:
        self._count = len(trace.events)
        self._answers: list[int] = []
        syncs = defaultdict(list)
        for number, event in enumerate(trace.events):
            if isinstance(event, Answer):
                self._answers.append(number)
            elif isinstance(event, Sync):
                syncs[kind_of(trace.paths[event.node])].append(number)
        self._syncs_by_kind = list(syncs.values())
        self._syncs = [number for numbers in syncs.values() for number in numbers]

    def choose(self, random: Random) -> int:
        """Anywhere, after an answer, before the end of any sync, or of one on a random kind of file."""
        anywhere, answered = random.randrange(self._count), random.choice(self._answers) + 1
        syncing = [random.choice(self._syncs), random.choice(random.choice(self._syncs_by_kind))]
        return random.choice([anywhere, answered, *syncing])


def failures(
    recording: Recording,
    seeds: Iterable[int],
    folder: Path,
    drop_syncs_of: str | None = None,
    earliest: int = 0,
) -> Iterator[Failure]:
    """Tries each seed's cut, unless it comes before the event `earliest`.

    `drop_syncs_of` is a pattern of paths whose syncs the disk ignores.
    """
    trace, points = recording.trace, Points(recording.trace)
    dropped = [
        node for node, path in trace.paths.items() if drop_syncs_of and re.fullmatch(drop_syncs_of, path)
    ]
    disk, server = Disk(trace, frozenset(dropped)), Server(folder, config=CONFIG)
    randoms = {seed: Random(seed) for seed in seeds}
    has_memory = MEMORY.is_dir() and shutil.disk_usage(MEMORY).free > MEMORY_NEEDED
    for position, seed in sorted((points.choose(random), seed) for seed, random in randoms.items()):
        if position < earliest:
            continue
        random = randoms[seed]
        odds = random.choice(ODDS)
        disk.play_to(position)
        with tempfile.TemporaryDirectory(dir=MEMORY if has_memory else folder) as scratch:
            disk.cut(Luck(random, odds), Path(scratch, "disk"))
            server.data_dir = Path(scratch, "disk/data")
            cause = _recover(server, recording, disk.answers, twice=random.random() < 0.25)
        if cause:
            yield Failure(seed, f"before {_describe(trace, position)} with odds {odds}", cause)


def _recover(server: Server, recording: Recording, answers: set[str], *, twice: bool) -> str | None:
    """What went wrong, if anything. A second start shows whether the first left the files in order."""
    (server.root / "server.log").write_bytes(b"")
    try:
        server.start()
        first = recording.workload.check(server, answers.__contains__)
        with Client(server) as client:
            succeeded(client.s3("PUT", "/afterwards"))
            succeeded(client.s3("PUT", "/afterwards/key", b"written"))
            succeeded(client.rest("POST", "namespaces", {"namespace": ["afterwards"]}))
        if twice:
            server.kill()
            server.start()
            second = recording.workload.check(server, answers.__contains__)
            if [fact.value for fact in first] != [fact.value for fact in second]:
                raise Lost("a second start shows other values than the first")
            with Client(server) as client:
                succeeded(client.s3("GET", "/afterwards/key"))
                succeeded(client.rest("GET", "namespaces/afterwards"))
    except (AssertionError, RuntimeError, *CUT_OFF) as error:
        return f"{type(error).__name__}: {error}"
    finally:
        server.kill()
    return None


def _describe(trace: Trace, position: int) -> str:
    if position == len(trace.events):
        return "the end"
    event = trace.events[position]
    subject = "" if isinstance(event, Answer) else f" of {trace.paths[event.node]}"
    return f"event {position} ({type(event).__name__}{subject})"
