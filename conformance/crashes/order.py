"""Puts the ends of racing calls in the order of their effects.

strace reports threads as it gets to them. So a thread may use a folder before the call that made it is seen
to end, or remove a file before the call that opened it is.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath

from crashes.calls import Call

OPENS = {"open", "openat", "openat2"}
MAKES_FOLDER = {"mkdir", "mkdirat"}
REMOVES = {"unlink", "unlinkat", "rmdir"}
LINKS = {"link", "linkat"}
RENAMES = {"rename", "renameat", "renameat2"}
BY_NAME = OPENS | MAKES_FOLDER | REMOVES | LINKS | RENAMES


@dataclass(frozen=True)
class Names:
    """The paths that a call found, and the ones that it made and removed."""

    found: tuple[PurePosixPath, ...] = ()
    made: PurePosixPath | None = None
    removed: PurePosixPath | None = None

    def relied_on(self, path: PurePosixPath | None) -> bool:
        return path is not None and any(each.is_relative_to(path) for each in self.found)


def _names(call: Call) -> Names:
    if call.name not in BY_NAME or not call.has_ended:
        return Names()
    paths = [PurePosixPath(path) for path in call.paths]
    if call.result is None:
        return Names(found=tuple(paths) if call.error == "EEXIST" else ())
    first, last = paths[0], paths[-1]
    if call.name in MAKES_FOLDER or "O_CREAT" in call.text:
        return Names((first.parent,), made=first)
    if call.name in LINKS | RENAMES:
        return Names((first, last.parent), made=last, removed=first if call.name in RENAMES else None)
    return Names((first,), removed=first if call.name in REMOVES else None)


def _place(end: Call, held: list[Call], earliest: int) -> int:
    ours = _names(end)
    for position in range(earliest, len(held)):
        theirs = _names(held[position])
        if theirs.relied_on(ours.made) or ours.relied_on(theirs.removed):
            return position
    return len(held)


def in_order_of_effect(calls: Iterable[Call]) -> Iterator[Call]:
    """An end moves only as far forward as another call proves, and never before its own start."""
    held: list[Call] = []
    running: dict[int, Call] = {}
    for call in calls:
        if call.name not in BY_NAME:
            held.append(call)
        elif call.has_ended:
            start = running.pop(call.thread)
            began = next(position for position, each in enumerate(held) if each is start)
            held.insert(_place(call, held, began + 1), call)
        else:
            running[call.thread] = call
            held.append(call)
        if not running:
            yield from held
            held.clear()
    yield from held
