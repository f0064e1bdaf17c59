"""The access pattern that is replayed: steady writes, and reads that fade with age."""

import random
from dataclasses import dataclass

FILES_A_DAY = 4
# The chance that a file is read on a day, while it is younger than so many days.
CHANCES = [(7, 0.5), (30, 0.05)]
LATER_CHANCE = 0.002
DESCRIPTION = (
    f"Each day {FILES_A_DAY} files are written, and none is deleted. "
    "A file is read whole with a daily chance of "
    + ", ".join(f"{chance:.0%} until it is {days} days old" for days, chance in CHANCES)
    + f", and {LATER_CHANCE:.1%} after that."
)


@dataclass(frozen=True)
class Day:
    writes: range
    reads: list[int]


def pattern(days: int) -> list[Day]:
    """Files are numbered in the order of writing. Every run gives the same days."""
    dice = random.Random(0)

    def is_read(age: int) -> bool:
        return dice.random() < next((chance for limit, chance in CHANCES if age < limit), LATER_CHANCE)

    return [
        Day(
            range(day * FILES_A_DAY, (day + 1) * FILES_A_DAY),
            [file for file in range(day * FILES_A_DAY) if is_read(day - file // FILES_A_DAY)],
        )
        for day in range(days)
    ]
