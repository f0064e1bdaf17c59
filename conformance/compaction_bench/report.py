"""The outcomes as Markdown."""

from compaction_bench.inspection import QUERY_RUNS, State
from compaction_bench.measurement import Outcome
from compaction_bench.recipe import DELETED_SHARE, SORT_COLUMNS

HEADER = [
    "| Case | Compacted by | Time | Speed-up | Peak memory | Data files | Delete files | Size | Query |",
    "|---|---|--:|--:|--:|--:|--:|--:|--:|",
]
CASE_NOTES = {
    "deletes": f"`deletes`: each file has a file of position deletes for {DELETED_SHARE:.0%} of its rows.",
    "sorted": f"`sorted`: the table is ordered by {', '.join(SORT_COLUMNS)}, and its files are not.",
}


def markdown(outcomes: list[Outcome], hardware: str, target_mib: int, spark_memory: str) -> str:
    recipe = outcomes[0].recipe
    notes = [f"TPC-H lineitem at scale factor {recipe.scale:g} in {recipe.files:,} zstd Parquet files."]
    if recipe.copies > 1:
        notes += [f"Each file is stored {recipe.copies} times, so the rows repeat."]
    notes += [CASE_NOTES[outcome.recipe.case] for outcome in outcomes if outcome.recipe.case in CASE_NOTES]
    notes += [
        f"Hardware, shared by the server and its clients: {hardware}.",
        f"The target file size is {target_mib} MiB. Nunatak's time is that of the whole `table maintain`,",
        "in a new server process, and its peak memory is that process's highest resident size (VmHWM).",
    ]
    if recipe.with_spark:
        notes += [
            f"Spark runs `rewrite_data_files` on a twin in the same server, with {spark_memory} of heap.",
            "It has all cores, but writes each output file in one task.",
            f"Its start and a warm-up on {recipe.warm_up_files:,} such files are not counted.",
        ]
    notes += [
        f"The query is TPC-H Q6 in DuckDB: the median of {QUERY_RUNS} runs, each on a new connection.",
        "No compaction changed the row count, the checksum of all rows or the query's answer.",
    ]
    return "\n".join([*HEADER, *(line for outcome in outcomes for line in _lines(outcome)), "", *notes])


def _lines(outcome: Outcome) -> list[str]:
    def line(who: str, state: State, time: str = "", ratio: str = "", memory: str = "") -> str:
        layout = state.layout
        return (
            f"| {outcome.recipe.case} | {who} | {time} | {ratio} | {memory} | {layout.data_files:,} "
            f"| {layout.delete_files:,} | {layout.size / (1 << 20):,.1f} MiB | {state.query_seconds:,.2f} s |"
        )

    ours, spark = outcome.nunatak.effort, outcome.spark
    lines = [line("(before)", outcome.before)]
    if spark:
        lines.append(line("Spark", spark.after, f"{spark.effort.seconds:,.2f} s"))
    ratio = f"{spark.effort.seconds / ours.seconds:,.1f}" if spark else ""
    memory = f"{ours.peak_memory_mib:,.0f} MiB"
    return [*lines, line("Nunatak", outcome.nunatak.after, f"{ours.seconds:,.2f} s", ratio, memory)]
