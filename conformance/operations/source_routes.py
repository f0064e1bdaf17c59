"""Paths that may be routes, made from the slice patterns with which the server's source matches paths."""

import itertools
import re

from harness.tools import REPOSITORY

Path = tuple[str, ...]

ANY = "absent"
PATTERN = re.compile(r"\[([^\[\]]*)\](?=\)? *(?:=>|\||if ))")
# Routes that stream their bodies are told apart by one segment, before any pattern is tried.
STREAMED = re.compile(r'\.nth\(3\) == Some\("(\w+)"\)')
OTHER_PROTOCOLS = {"rest", "s3tables", "glue"}


def _sources() -> list[str]:
    files = [*REPOSITORY.glob("src/server/**/*.rs"), *REPOSITORY.glob("tables-api/http/src/**/*.rs")]
    return [file.read_text() for file in files if file.parent.name not in OTHER_PROTOCOLS]


def _paths_of(pattern: str) -> list[Path]:
    parts = [part for part in pattern.split(",") if part.strip() and ".." not in part]
    return list(itertools.product(*(re.findall(r'"([^"]*)"', part) or [ANY] for part in parts)))


def candidates() -> set[str]:
    """Every pattern, alone and after one or two of those that hand the rest of a path on."""
    patterns = [pattern for source in _sources() for pattern in PATTERN.findall(source)]
    ends = {path for pattern in patterns for path in _paths_of(pattern)}
    starts = {path for pattern in patterns if "@ .." in pattern for path in _paths_of(pattern)}
    starts |= {(name,) for source in _sources() for name in STREAMED.findall(source)}
    # One that begins with a parameter can only follow another.
    first = {start for start in starts if start[:1] != (ANY,)}
    prefixes = {(), *first, *(outer + inner for outer in first for inner in starts - first)}
    return {"/".join(("/_nunatak/v1", *prefix, *end)) for prefix in prefixes for end in ends}


def whole_paths() -> set[str]:
    """Those that the source spells out."""
    return {path for source in _sources() for path in re.findall(r'"(/_nunatak/[\w./-]*\w)"', source)}
