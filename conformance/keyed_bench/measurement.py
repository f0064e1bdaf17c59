"""Keys one table and sorts its twin, and refuses a result whose rows are wrong."""

import random
import sys
import time
from dataclasses import dataclass
from statistics import mean

from bench.errors import BenchError
from harness.warehouse import NAMESPACE, Warehouse
from keyed.engines import ENGINES, Engines
from keyed.geohash import cell_of

KEYED, SORTED, COMPANION = "keyed_points", "sorted_points", "keyed_points__keyed"
PRECISION = 4
INPUT_FILES = 100


@dataclass(frozen=True)
class Compaction:
    seconds: float
    files: int
    size: int


@dataclass(frozen=True)
class Outcome:
    keyed: Compaction
    by_sort: Compaction
    opened: dict[str, tuple[int, dict[str, float]]]
    """For each kind of query: the table's files, and the mean number that each engine opened."""


def compact(lake: Warehouse, name: str, target_mib: int) -> Compaction:
    lake.configure("icebergCompaction", name, targetFileSizeMB=target_mib)
    started = time.perf_counter()
    message = lake.maintain(name)["compaction"]["message"]
    seconds = time.perf_counter() - started
    print(f"{name}: {message} in {seconds:.2f} s", file=sys.stderr)
    if not message.startswith(f"compacted {INPUT_FILES} files"):
        raise BenchError(f"{name} was not rewritten whole: {message}")
    shown = lake.server.cli_json("table", "show", lake.full_name(name))
    return Compaction(seconds, shown["data_files"], shown["bytes"])


def agreed(engines: Engines, name: str, condition: str) -> tuple[int, ...]:
    answers = engines.fingerprints(name, condition)
    if len(set(answers.values())) > 1:
        raise BenchError(f"the engines disagree about {name} where {condition}: {answers}")
    return answers["Spark"]


def mean_opened(engines: Engines, name: str, conditions: list[str]) -> dict[str, float]:
    counts = [engines.files_opened(name, condition) for condition in conditions]
    return {engine: mean(count[engine] for count in counts) for engine in ENGINES}


def measure(engines: Engines, rows: int, target_mib: int, queries: int) -> Outcome:
    lake = engines.lake
    for name in (KEYED, SORTED):
        engines.write_points(name, rows, INPUT_FILES, {})
    engines.spark.sql(f"ALTER TABLE {NAMESPACE}.{SORTED} WRITE ORDERED BY lat, lon")
    # The cells of some of the points, so that none is empty.
    ids = ", ".join(map(str, random.Random(0).sample(range(rows), queries)))
    sample = engines.spark.sql(f"SELECT lat, lon FROM {NAMESPACE}.{KEYED} WHERE id IN ({ids})").collect()
    cells = [cell_of(lat, lon, PRECISION) for lat, lon in sample]
    boxes, keys = [cell.by_coordinates for cell in cells], [cell.by_key for cell in cells]

    whole, in_cell = agreed(engines, KEYED, "id >= 0"), agreed(engines, KEYED, boxes[0])
    if whole[0] != rows:
        raise BenchError(f"the engines read {whole[0]} rows where {rows} were written")
    opened = {"Before, by coordinates": (INPUT_FILES, mean_opened(engines, KEYED, boxes[:1]))}

    by_sort = compact(lake, SORTED, target_mib)
    lake.server.cli("table", "partition-by", lake.full_name(KEYED), f"cell = geohash(lat, lon, {PRECISION})")
    keyed = compact(lake, KEYED, target_mib)

    for label, name, conditions in [
        ("Base, by coordinates", KEYED, boxes),
        ("Companion, by key", COMPANION, keys),
    ]:
        if (agreed(engines, name, "id >= 0"), agreed(engines, name, conditions[0])) != (whole, in_cell):
            raise BenchError(f"{name} does not have the rows that were written")
        opened[label] = (keyed.files, mean_opened(engines, name, conditions))
    return Outcome(keyed, by_sort, opened)
