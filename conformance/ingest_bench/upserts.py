"""A few upserts into a large table."""

import random
from dataclasses import dataclass
from statistics import median

from ingest_bench import command
from ingest_bench.lake import Lake
from ingest_bench.report import progress, require, section, size

RECENT_ROWS_PER_UPSERT = 10


@dataclass(frozen=True)
class Cost:
    run: command.Run
    bytes_written: int
    files_replaced: int


def measure(lake: Lake, table_rows: list[int], upserts: int, rounds: int) -> str:
    lines = []
    for rows in dict.fromkeys(table_rows):
        table = _Table(lake, rows)
        for pattern, span in (("recent", min(rows, upserts * RECENT_ROWS_PER_UPSERT)), ("random", rows)):
            costs = [table.upsert(upserts, range(rows - span, rows)) for _ in range(rounds)]
            lines.append(
                [
                    pattern,
                    f"{rows:,}",
                    size(table.bytes),
                    f"{median(cost.run.seconds for cost in costs):,.3f} s",
                    f"{max(cost.run.server_mib for cost in costs):,.0f} MiB",
                    size(median(cost.bytes_written for cost in costs)),
                    str(sum(cost.files_replaced for cost in costs)),
                ]
            )
        table.verify()
    return section(
        "Upserts",
        ["Keys", "Rows", "Table size", "Time", "Server's peak memory", "Written", "Data files replaced"],
        lines,
        f"Each load updates {upserts:,} rows of a table of three long columns, stored in key order.",
        f"Recent keys are among the last {upserts * RECENT_ROWS_PER_UPSERT:,}, and random ones are anywhere.",
        f"Time and bytes are the median of {rounds} runs of `nunatak ingest`, each on a new server process.",
        "The bytes are those of all new objects, metadata included.",
        "DuckDB found exactly the updated rows changed, and the row count and the sum of the keys as before.",
    )


class _Table:
    """Starts with the keys from 0 to `rows`, all at version 0."""

    def __init__(self, lake: Lake, rows: int) -> None:
        self._lake, self._rows, self._name = lake, rows, f"rows_{rows}"
        self._random = random.Random(rows)
        self._version = 0
        self._updated: dict[int, tuple[int, int, int]] = {}

        progress(f"upsert: writing {rows:,} rows")
        file = lake.server.root / "rows.parquet"
        columns = "range AS id, 0::BIGINT AS version, (hash(range) % 10000)::BIGINT AS amount"
        lake.query(f"COPY (SELECT {columns} FROM range({rows})) TO ? (FORMAT parquet)", str(file))
        command.run(lake.server, "ingest", file, lake.full_name(self._name))
        file.unlink()
        self.bytes = sum(file.file_size_in_bytes for file in lake.data_files(self._name))

    def upsert(self, count: int, keys: range) -> Cost:
        lake = self._lake
        self._version += 1
        rows = {key: (key, self._version, -key) for key in self._random.sample(keys, count)}
        self._updated |= rows
        text = "id,version,amount\n" + "".join(f"{','.join(map(str, row))}\n" for row in rows.values())
        objects, files = lake.object_sizes(), self._paths()

        lake.server.restart()
        arguments = ["ingest", "-", lake.full_name(self._name), "--key", "id", "--cursor", "version"]
        run = command.run(lake.server, *arguments, stdin=[text.encode()])
        require("the rows reported as updated", run.reply["updated"], count)
        written = sum(length for key, length in lake.object_sizes().items() if key not in objects)
        return Cost(run, written, len(files - self._paths()))

    def verify(self) -> None:
        changed = self._lake.query(f"FROM {self._name} WHERE version > 0 ORDER BY id")
        require("the updated rows", changed, sorted(self._updated.values()))
        totals = self._lake.query(f"SELECT count(*), sum(id) FROM {self._name}")
        require("the count and sum of the keys", totals, [(self._rows, self._rows * (self._rows - 1) // 2)])

    def _paths(self) -> set[str]:
        return {file.file_path for file in self._lake.data_files(self._name)}
