"""The manual's Markdown, as blocks, prose and anchors."""

import re
import textwrap
from collections import Counter
from dataclasses import dataclass

from harness.tools import REPOSITORY

PAGES = [
    "README.md",
    "CONTRIBUTING.md",
    "fuzz/README.md",
    *sorted(str(file.relative_to(REPOSITORY)) for file in (REPOSITORY / "docs").rglob("*.md")),
]
FENCED = re.compile(r"^ *```(.*)\n((?:.*\n)*?) *```$", re.MULTILINE)


@dataclass(frozen=True)
class Block:
    place: str
    kind: str
    """What follows the opening fence. CONTRIBUTING.md says what each kind means."""
    text: str


def source(page: str) -> str:
    return (REPOSITORY / page).read_text()


def blocks(page: str) -> list[Block]:
    text = source(page)
    return [
        Block(f"{page}:{len(text[: found.end(1)].splitlines())}", found[1], textwrap.dedent(found[2]))
        for found in FENCED.finditer(text)
    ]


def prose(page: str) -> str:
    return FENCED.sub("", source(page))


def code_spans(page: str) -> list[str]:
    return [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", prose(page))]


def links(page: str) -> list[str]:
    return re.findall(r"\]\(([^)]+)\)", re.sub(r"`[^`]+`", "", prose(page)))


def anchors(page: str) -> set[str]:
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.+)$", prose(page), re.MULTILINE)
    slugs = Counter(re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings)
    return {f"{slug}-{nth}" if nth else slug for slug, count in slugs.items() for nth in range(count)}
