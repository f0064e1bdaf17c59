"""What a trace comes down to. Files and folders are numbered, like inodes."""

from dataclasses import dataclass

# The folder that the data folder is made in.
TOP = 0


@dataclass(frozen=True)
class Write:
    node: int
    offset: int
    data: bytes


@dataclass(frozen=True)
class Resize:
    node: int
    size: int


@dataclass(frozen=True)
class Relink:
    """Sets and removes entries of one folder, all or none."""

    node: int
    entries: dict[str, int | None]


@dataclass(frozen=True)
class Sync:
    """The end of a sync. It covers the events before number `began`."""

    node: int
    began: int


@dataclass(frozen=True)
class Answer:
    """An answer is about to be sent."""

    request_id: str


Change = Write | Resize | Relink
Event = Change | Sync | Answer


class Trace:
    def __init__(self) -> None:
        self.events: list[Event] = []
        # Each node's latest path below the top.
        self.paths = {TOP: "."}
        self.folders = {TOP}
