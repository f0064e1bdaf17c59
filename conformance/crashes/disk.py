"""A disk that guarantees no more than POSIX does.

A file's sync makes its bytes and size durable, and not its name. A folder's sync makes its entries durable.
Anything else may or may not outlive a cut, each sector and each entry by itself.
The one exception is `NAMED_BY_THEIR_SYNC`, which docs/promises.md states as a need of the server.
"""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from random import Random

from crashes.events import TOP, Answer, Change, Relink, Resize, Sync, Trace, Write

SECTOR = 512
PAGE = 4096
# fjall never syncs the folder of its blob files, and does not open without them.
NAMED_BY_THEIR_SYNC = re.compile(r"(data/meta/keyspaces/\d+/blobs)/\d+")


@dataclass
class Node:
    """`data` may be shorter than `size`, and the rest is then zeros."""

    data: bytearray = field(default_factory=bytearray)
    size: int = 0
    entries: dict[str, int | None] = field(default_factory=dict)

    def copy(self) -> "Node":
        return Node(bytearray(self.data), self.size, dict(self.entries))

    def apply(self, change: Change) -> None:
        match change:
            case Write(_, offset, data):
                self.data.extend(bytes(max(0, offset - len(self.data))))
                self.data[offset : offset + len(data)] = data
                self.size = max(self.size, len(self.data))
            case Resize(_, size):
                del self.data[size:]
                self.size = size
            case Relink(_, entries):
                self.entries |= entries


class Luck:
    """Decides what becomes of unsynced changes. `odds` is the chance that any one of them is kept."""

    def __init__(self, random: Random, odds: float) -> None:
        self._random = random
        self._odds = odds

    def spare(self, node: Node, changes: list[Change]) -> None:
        if self._odds == 0:
            return
        if self._odds == 1 or isinstance(changes[0], Relink):
            for change in changes:
                if self._random.random() < self._odds:
                    node.apply(change)
        else:
            self._tear(node, changes)

    def _tear(self, file: Node, changes: list[Change]) -> None:
        """Each sector, and the size, is as it was at some moment since the last sync."""
        unit = self._random.choice([SECTOR, PAGE])
        moments: dict[int, int] = defaultdict(lambda: self._moment(len(changes)))
        size, size_moment = file.size, self._moment(len(changes))
        for number, change in enumerate(changes):
            if isinstance(change, Write):
                start, end = change.offset, change.offset + len(change.data)
                for sector in range(start // unit, -(-end // unit)):
                    if number < moments[sector]:
                        low, high = max(start, sector * unit), min(end, (sector + 1) * unit)
                        file.apply(Write(change.node, low, change.data[low - start : high - start]))
                if number < size_moment:
                    size = max(size, end)
                elif number == size_moment:
                    size = max(size, self._random.randint(start, end) // unit * unit)
            elif isinstance(change, Resize) and number < size_moment:
                file.apply(change)
                size = change.size
        file.apply(Resize(changes[0].node, size))

    def _moment(self, changes: int) -> int:
        return changes if self._random.random() < self._odds else self._random.randrange(changes)


class Disk:
    """Plays a trace forwards. It ignores the syncs of the nodes in `never_synced`."""

    def __init__(self, trace: Trace, never_synced: frozenset[int] = frozenset()) -> None:
        self.answers: set[str] = set()
        self._trace = trace
        self._never_synced = never_synced
        self._folders = {trace.paths[node]: node for node in sorted(trace.folders)}
        self._position = 0
        self._durable: dict[int, Node] = defaultdict(Node)
        self._unsynced: dict[int, list[tuple[int, Change]]] = defaultdict(list)

    def play_to(self, position: int) -> None:
        for number in range(self._position, position):
            match event := self._trace.events[number]:
                case Answer(request_id):
                    self.answers.add(request_id)
                case Sync(node, began):
                    if node not in self._never_synced:
                        self._sync(node, began)
                        if blob := NAMED_BY_THEIR_SYNC.fullmatch(self._trace.paths[node]):
                            self._sync(self._folders[blob[1]], began)
                case _:
                    self._unsynced[event.node].append((number, event))
        self._position = max(self._position, position)

    def cut(self, luck: Luck, folder: Path, node: int = TOP) -> None:
        """Makes `folder`, with what a power cut at this point leaves."""
        folder.mkdir()
        for name, child in sorted(self._after_cut(node, luck).entries.items()):
            if child in self._trace.folders:
                self.cut(luck, folder / name, child)
            elif child is not None:
                content = self._after_cut(child, luck)
                with (folder / name).open("wb") as file:
                    file.write(content.data)
                    file.truncate(content.size)

    def _sync(self, node: int, began: int) -> None:
        changes = self._unsynced[node]
        for number, change in changes:
            if number < began:
                self._durable[node].apply(change)
        self._unsynced[node] = [each for each in changes if each[0] >= began]

    def _after_cut(self, node: int, luck: Luck) -> Node:
        if not self._unsynced[node]:
            return self._durable[node]
        state = self._durable[node].copy()
        luck.spare(state, [change for _, change in self._unsynced[node]])
        return state
