"""Bin-pack, sort and z-order, chosen through S3 Tables or Glue."""

import random
from itertools import pairwise

import pytest

from harness.protocols import Caller
from harness.warehouse import Warehouse
from maintenance import parquet
from maintenance.orphans import JOB as ORPHANS
from maintenance.table import Table
from wire.expect import refused

COMPACTION = "icebergCompaction"
TABLE = {"DatabaseName": "sales", "TableName": "events"}


def stored_rows(table, entry, *columns):
    rows = parquet.open_file(table.store.get(entry.path)).read(columns).to_pylist()
    return [tuple(row.values()) for row in rows]


def strategy_of(lake):
    jobs = lake.s3tables.get_table_maintenance_configuration(**lake.address())["configuration"]
    return jobs[COMPACTION]["settings"][COMPACTION]["strategy"]


@pytest.mark.parametrize(
    ("strategy", "nulls", "order"),
    [
        ("binpack", "nulls-first", [1, 2, 3, 4, 5]),
        ("sort", "nulls-first", [2, 5, 3, 4, 1]),
        ("sort", "nulls-last", [5, 3, 4, 1, 2]),
        ("auto", "nulls-first", [2, 5, 3, 4, 1]),
    ],
)
def test_rows_are_stored_in_the_strategys_order(lake, strategy, nulls, order):
    table = Table.create(lake)
    table.sort_by(nulls, kind="asc", id="desc")
    lake.configure(COMPACTION, strategy=strategy)
    table.append([{"id": 1, "kind": "b"}, {"id": 2}, {"id": 3, "kind": "a"}])
    table.append([{"id": 4, "kind": "b"}, {"id": 5, "kind": "a"}])
    table.maintain()

    [entry] = table.files()
    assert [value for (value,) in stored_rows(table, entry, "id")] == order
    claimed = 0 if strategy == "binpack" else table.load().json["default-sort-order-id"]
    assert (entry.file.get("sort_order_id") or 0) == claimed
    assert strategy_of(lake) == strategy


def test_z_order_keeps_neighbours_in_both_columns_together(lake):
    table = Table.create(lake, columns={"id": "long", "x": "int", "y": "int"})
    table.sort_by(x="asc", y="asc")
    lake.configure(COMPACTION, strategy="z-order")
    grid = [{"id": x * 32 + y, "x": x, "y": y} for x in range(32) for y in range(32)]
    shuffled = random.Random(1).sample(grid, len(grid))
    table.append(shuffled[:500])
    table.append(shuffled[500:])
    table.maintain()

    [entry] = table.files()
    points = stored_rows(table, entry, "x", "y")
    for axis in (0, 1):
        runs = [[point[axis] for point in points[start : start + 64]] for start in range(0, len(points), 64)]
        assert sum(max(run) - min(run) for run in runs) / len(runs) < 16
    assert not entry.file.get("sort_order_id"), "the rows are not in the table's sort order"
    assert table.rows() == grid


def test_a_sort_larger_than_its_memory_gives_files_that_do_not_overlap(new_server, version):
    lake = Warehouse(new_server(config='[maintenance]\nquiet = "1h"\nsort_memory_mb = 1'))
    table, noise = (
        Table.create(lake, columns={"id": "long", "noise": "binary"}, version=version),
        random.Random(1),
    )
    table.sort_by(id="asc")
    lake.configure(COMPACTION, targetFileSizeMB=4)
    ids = noise.sample(range(12_000), 12_000)
    for part in range(12):
        table.append([{"id": value, "noise": noise.randbytes(500)} for value in ids[part::12]])
    table.delete_positions(*range(0, 12_000, 1000))
    before = table.rows()
    table.maintain()

    files = sorted(stored_rows(table, entry, "id") for entry in table.files())
    assert 1 < len(files) < 4
    assert all(one < other for one, other in pairwise(row for rows in files for row in rows))
    assert table.rows() == before


def test_no_memory_for_sorting_stops_the_start(new_server):
    with pytest.raises(RuntimeError, match="sort_memory_mb"):
        new_server(config="[maintenance]\nsort_memory_mb = 0")


def optimize(glue, strategy):
    settings = {"enabled": True, "compactionConfiguration": {"icebergConfiguration": {"strategy": strategy}}}
    glue.update_table_optimizer(**TABLE, Type="compaction", TableOptimizerConfiguration=settings)


@pytest.mark.parametrize("strategy", ["sort", "z-order"])
def test_a_strategy_that_orders_rows_needs_a_sort_order(lake, strategy):
    table, glue = Table.create(lake), Caller(lake).glue
    with pytest.raises(lake.s3tables.exceptions.BadRequestException, match="sort order"):
        lake.configure(COMPACTION, strategy=strategy)
    with refused(400, "InvalidInputException"):
        optimize(glue, strategy)
    assert strategy_of(lake) == "auto"

    table.sort_by(id="asc")
    optimize(glue, strategy)
    stored = glue.get_table_optimizer(**TABLE, Type="compaction")["TableOptimizer"]["configuration"]
    assert (
        stored["compactionConfiguration"]["icebergConfiguration"]["strategy"] == strategy_of(lake) == strategy
    )


def test_a_table_that_loses_its_sort_order_is_still_compacted(lake):
    table = Table.create(lake)
    table.sort_by(id="desc")
    lake.configure(COMPACTION, strategy="sort")
    table.sort_by()
    table.append_each([1, 2])
    table.maintain()
    assert (table.ids(), len(table.files())) == ([1, 2], 1)


def test_glues_orphan_optimizer_is_one_tables_orphan_removal(lake):
    table, other, glue = Table.create(lake), Table.create(lake, "other"), Caller(lake).glue
    optimizer = TABLE | {"Type": "orphan_file_deletion"}
    days = {"orphanFileRetentionPeriodInDays": 5}
    settings = {"enabled": True, "orphanFileDeletionConfiguration": {"icebergConfiguration": days}}
    glue.create_table_optimizer(**optimizer, TableOptimizerConfiguration=settings)
    stored = glue.get_table_optimizer(**optimizer)["TableOptimizer"]["configuration"]
    assert days.items() <= stored["orphanFileDeletionConfiguration"]["icebergConfiguration"].items()
    assert table.maintain()["orphans"]["status"] == "Successful"
    assert glue.list_table_optimizer_runs(**optimizer)["TableOptimizerRuns"][0]["eventType"] == "completed"

    glue.delete_table_optimizer(**optimizer)
    assert table.maintain()["orphans"]["status"] == lake.job_status(ORPHANS)["status"] == "Disabled"
    assert other.maintain()["orphans"]["status"] == "Successful"
