"""Runs one case, and refuses a result whose table is wrong."""

import sys
from dataclasses import dataclass

from pyspark.sql import SparkSession

from bench.errors import BenchError
from compaction_bench.contestants import Effort, compact_with_nunatak, compact_with_spark
from compaction_bench.inspection import State, inspect, is_sorted, layout_of
from compaction_bench.recipe import FOR_NUNATAK, FOR_SPARK, Recipe
from harness.server import Server


@dataclass(frozen=True)
class Result:
    effort: Effort
    after: State


@dataclass(frozen=True)
class Outcome:
    recipe: Recipe
    before: State
    nunatak: Result
    spark: Result | None


def measure(
    recipe: Recipe, server: Server, rows: int, spark: SparkSession | None, target_mib: int
) -> Outcome:
    sort = recipe.case == "sorted"
    before = inspect(server, FOR_NUNATAK)
    if before.content.rows != rows:
        raise BenchError(f"DuckDB reads {before.content.rows} rows where {rows} were written")

    def require_untouched(name: str) -> None:
        if (found := layout_of(server, name).data_files) != recipe.files * recipe.copies:
            raise BenchError(f"{name} has {found} data files before its compaction")

    def checked(name: str, effort: Effort) -> Result:
        print(f"{recipe.case}: {name} took {effort.seconds:.2f} s", file=sys.stderr)
        after = inspect(server, name)
        if after.content != before.content:
            raise BenchError(f"the rows of {name} changed from {before.content} to {after.content}")
        if after.layout == before.layout:
            raise BenchError(f"{name} was not compacted")
        if sort and not is_sorted(server, name):
            raise BenchError(f"the files of {name} are not sorted")
        return Result(effort, after)

    require_untouched(FOR_NUNATAK)
    by_nunatak = checked(FOR_NUNATAK, compact_with_nunatak(server, target_mib))
    if spark is None:
        return Outcome(recipe, before, by_nunatak, None)
    require_untouched(FOR_SPARK)
    by_spark = checked(FOR_SPARK, compact_with_spark(spark, server, target_mib, sort=sort))
    return Outcome(recipe, before, by_nunatak, by_spark)
