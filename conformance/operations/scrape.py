"""Reads the metrics as Prometheus does."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import requests

from harness.server import Server
from harness.waiting import wait_until

SAMPLE = re.compile(r"(\w+)(?:\{(.*)\})? (\S+)")
LABEL = re.compile(r'(\w+)="((?:[^"\\]|\\.)*)"')


@dataclass(frozen=True)
class Sample:
    name: str
    labels: dict[str, str]
    value: float


class Scrape:
    def __init__(self, server: Server) -> None:
        keys = (server.access_key, server.secret_key)
        response = requests.get(f"{server.url}/_nunatak/metrics", auth=keys, timeout=30)
        response.raise_for_status()
        lines = response.text.splitlines()
        self.families = [line.split()[2] for line in lines if line.startswith("# TYPE ")]
        self.samples = [_parse(line) for line in lines if not line.startswith("#")]

    def find(self, name: str, **labels: str) -> list[Sample]:
        return [each for each in self.samples if each.name == name and labels.items() <= each.labels.items()]

    def total(self, name: str, **labels: str) -> float:
        return sum(sample.value for sample in self.find(name, **labels))


def scrape_until(server: Server, holds: Callable[[Scrape], object], what: str) -> Scrape:
    """For the figures that lag, because they take a walk of stored rows."""

    def probe() -> Scrape | None:
        scrape = Scrape(server)
        return scrape if holds(scrape) else None

    return wait_until(probe, what, interval=0.05)


def _parse(line: str) -> Sample:
    found = SAMPLE.fullmatch(line)
    if found is None:
        raise ValueError(f"not a sample: {line}")
    return Sample(found[1], dict(LABEL.findall(found[2] or "")), float(found[3]))
