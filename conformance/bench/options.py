"""What a run is asked to do."""

import argparse
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")


def positive(text: str) -> int:
    if (number := int(text)) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return number


@dataclass(frozen=True)
class Options:
    servers: list[str]
    works: list[str]
    rounds: int
    seconds: int
    listed_keys: int
    growth: list[int]
    dir: Path
    scale: float
    small_files: int
    cases: list[str]
    spark_rounds: int

    def interleaved(self, contestants: Sequence[T]) -> Iterator[T]:
        """They take turns, and a different one opens each round, so that a drifting machine favours none."""
        for number in range(self.rounds if contestants else 0):
            first = number % len(contestants)
            yield from [*contestants[first:], *contestants[:first]]
