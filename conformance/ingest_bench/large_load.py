"""A stream of CSV that is far larger than the memory which it may take."""

import math

from ingest_bench import command, lineitem
from ingest_bench.lake import Lake
from ingest_bench.report import progress, require, section, size

# About 75 MB: longer than a Parquet page or dictionary, so its repeats compress no better than new rows.
SCALE = 0.1
TOTALS = "SELECT count(*), sum(l_orderkey), sum(l_partkey), sum(year(l_receiptdate)) FROM {rows}"


def measure(lake: Lake, gigabytes: float) -> str:
    file = lineitem.generate(SCALE, lake.server.root)
    [totals] = lake.query(TOTALS.format(rows=lineitem.READ_CSV), str(file))
    header, newline, rows = file.read_bytes().partition(b"\n")
    copies = math.ceil(gigabytes * 1e9 / len(rows))
    sent = copies * len(rows)

    progress(f"large: sending {size(sent)}")
    stream = [header + newline, *[rows] * copies]
    run = command.run(lake.server, "ingest", "-", lake.full_name("lineitem"), stdin=stream)
    expected = tuple(total * copies for total in totals)
    require("the table's totals", lake.query(TOTALS.format(rows="lineitem")), [expected])
    require("the records reported", run.reply["records"], expected[0])

    figures = [size(sent), f"{expected[0]:,}", f"{run.seconds:,.1f} s", f"{size(sent / run.seconds)}/s"]
    return section(
        "A large stream",
        ["CSV", "Rows", "Time", "Rate", "Server's peak memory", "Client's peak memory"],
        [[*figures, f"{run.server_mib:,.0f} MiB", f"{run.client_mib:,.0f} MiB"]],
        f"TPC-H lineitem at scale factor {SCALE:g}, {copies:,} times over, piped to `nunatak ingest -`.",
        "The load infers the types and creates the table. Peak memory is the highest resident size (VmHWM).",
        "DuckDB found the expected row count and sums of three columns.",
    )
