"""One measurement, and what the rounds of a work add up to."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import median

OURS = "Nunatak"
# Not a contestant: it shows what the machine and the load generator allow.
LIMIT = "Limit"
LESS_IS_BETTER = ("s", "ms", "MiB")


@dataclass(frozen=True)
class Reading:
    work: str
    server: str
    unit: str
    value: float
    p99_ms: float | None = None
    # For each request.
    cpu_us: float | None = None
    client_cpu_us: float | None = None
    peak_mib: float | None = None


@dataclass(frozen=True)
class Figure:
    rounds: list[Reading]

    def values(self, name: str = "value") -> list[float]:
        return [value for reading in self.rounds if (value := getattr(reading, name)) is not None]

    def median(self, name: str = "value") -> float:
        return median(self.values(name))


@dataclass(frozen=True)
class Contest:
    work: str
    unit: str
    figures: dict[str, Figure]

    def lead_over(self, server: str) -> float:
        ours, theirs = self.figures[OURS].median(), self.figures[server].median()
        return theirs / ours if self.unit in LESS_IS_BETTER else ours / theirs

    def best_peer(self) -> str | None:
        peers = [name for name in self.figures if name != OURS and not name.startswith(LIMIT)]
        return min(peers, key=self.lead_over) if peers and OURS in self.figures else None


def contests(readings: Iterable[Reading]) -> list[Contest]:
    grouped: dict[tuple[str, str], dict[str, Figure]] = defaultdict(dict)
    for reading in readings:
        grouped[reading.work, reading.unit].setdefault(reading.server, Figure([])).rounds.append(reading)
    return [Contest(work, unit, figures) for (work, unit), figures in grouped.items()]
