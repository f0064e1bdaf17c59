"""The outcome as Markdown."""

from keyed.engines import ENGINES
from keyed_bench.measurement import Outcome


def _table(heading: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [heading, ["---"] * len(heading), *rows])


def markdown(outcome: Outcome, hardware: str, rows: int, target_mib: int) -> str:
    opened = [
        [label, str(files), *(f"{counts[engine]:.1f} ({counts[engine] / files:.1%})" for engine in ENGINES)]
        for label, (files, counts) in outcome.opened.items()
    ]
    compactions = [
        [label, f"{each.seconds:.2f}", str(each.files), f"{each.size / 2**20:.1f}"]
        for label, each in [("Sorted by lat, lon", outcome.by_sort), ("Keyed", outcome.keyed)]
    ]
    ratio = outcome.keyed.seconds / outcome.by_sort.seconds
    parts = [
        f"{rows:,} points, {target_mib} MiB files. {hardware}",
        "Spark, DuckDB and PyIceberg read the same rows before keying, after it, and from the companion.",
        _table(["Files that a one-cell query opens", "Of", *ENGINES], opened),
        _table(["Compaction", "Seconds", "Files", "MiB"], compactions),
        f"Keyed compaction takes {ratio:.2f} times as long as sorted.",
    ]
    return "\n\n".join(parts)
