"""One part's result as Markdown."""

from collections.abc import Iterable, Sequence


def section(title: str, headings: Sequence[str], rows: Iterable[Sequence[str]], *notes: str) -> str:
    """The first column is aligned left, and the figures right."""
    lines = [f"| {' | '.join(cells)} |" for cells in (headings, *rows)]
    lines.insert(1, "|---|" + "--:|" * (len(headings) - 1))
    return "\n".join([f"### {title}", "", *lines, "", *notes])
