"""Markdown, progress and the checks that a figure must pass."""

import sys
from collections.abc import Iterable, Sequence

from bench.errors import BenchError


def section(title: str, header: Sequence[str], rows: Iterable[Sequence[str]], *notes: str) -> str:
    """A table whose first column is text and whose others are figures, with notes under it."""
    lines = [f"| {' | '.join(cells)} |" for cells in (header, *rows)]
    lines.insert(1, "|---|" + "--:|" * (len(header) - 1))
    return "\n".join([f"### {title}", "", *lines, "", *notes])


def size(count: float) -> str:
    for unit, factor in (("GB", 1e9), ("MB", 1e6)):
        if count >= factor:
            return f"{count / factor:,.1f} {unit}"
    return f"{count / 1e3:,.1f} KB"


def progress(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def require(what: str, found: object, expected: object) -> None:
    if found != expected:
        raise BenchError(f"{what}: expected {expected!s:.300}, found {found!s:.300}")
