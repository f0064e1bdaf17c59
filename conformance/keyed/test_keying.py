"""Pins, and the files that compaction writes under them."""

import json
from itertools import pairwise

import pytest

from harness.waiting import wait_until
from harness.warehouse import Warehouse
from keyed.geohash import cell_of
from keyed.points import COLUMNS, KEY, companion, is_served, keyed_table, keying, paths, points, with_cells
from maintenance.table import RefusedError, Table
from plugins.modules import failing_on

SMALL_FILES = {"write.target-file-size-bytes": "16384"}


def key_ranges(table):
    """Of each file, by the bounds in the companion's manifests."""
    keyed = table.lake.catalog.load_table(f"sales.{table.name}__keyed")
    key = keyed.schema().find_field("cell").field_id
    files = [task.file for task in keyed.scan().plan_files()]
    return sorted((file.lower_bounds[key].decode(), file.upper_bounds[key].decode()) for file in files)


def test_files_end_where_keys_do_and_one_cell_opens_one(lake):
    table = keyed_table(lake, 8000, properties=SMALL_FILES)
    ranges = key_ranges(table)
    assert 5 <= len(ranges) <= 40
    assert all(before[1] < after[0] for before, after in pairwise(ranges)), ranges

    assert table.rows() == points(range(8000))
    assert table.query("SELECT count(*), sum(id) FROM {table}") == [(8000, sum(range(8000)))]
    cell = cell_of(57.6, 10.4, 2)
    wanted = [row["id"] for row in with_cells(table.rows()) if row["cell"] == cell.name]
    scan = lake.catalog.load_table("sales.events__keyed").scan(row_filter=cell.by_key)
    assert (sorted(scan.to_arrow()["id"].to_pylist()), len(list(scan.plan_files()))) == (wanted, 1)
    by_duckdb = companion(table).query(f"SELECT id FROM {{table}} WHERE {cell.by_key} ORDER BY id")
    assert wanted and by_duckdb == [(each,) for each in wanted]


def test_an_append_is_keyed_without_rewriting_the_table(lake):
    table = keyed_table(lake, 4000, properties=SMALL_FILES)
    first = paths(table)
    for start in range(4000, 4030, 10):
        table.append(points(range(start, start + 10)))
        assert (keying(table)["unkeyed_files"], keying(table)["companion"]["is_current"]) == (1, False)
        assert len(companion(table).rows()) == start
        table.maintain()
        assert first < paths(table) and len(paths(table)) == len(first) + 1
    assert companion(table).rows() == with_cells(points(range(4030)))
    settled = table.load().file, companion(table).load().file
    table.maintain()
    assert (table.load().file, companion(table).load().file) == settled


def test_a_key_works_beside_partitions_and_without_metrics(lake, version):
    no_metrics = {"write.metadata.metrics.default": "none"}
    table = Table.create(lake, columns=COLUMNS, version=version, properties=no_metrics)
    table.partition_by(kind="identity")
    rows = points(range(10), "a") + points(range(10, 20), "b")
    table.append(rows)
    table.command("partition-by", "cell = geohash(lat, lon, 12)")
    table.maintain()
    expected = with_cells(rows, 12)
    assert (table.rows(), companion(table).rows()) == (rows, expected)
    cells = [[row["cell"] for row in expected if row["kind"] == kind] for kind in "ab"]
    assert key_ranges(table) == sorted((min(each), max(each)) for each in cells)


def test_loaded_rows_are_keyed_at_once(lake, tmp_path):
    table = keyed_table(lake, 1)
    (tmp_path / "more.jsonl").write_text("\n".join(map(json.dumps, points(range(1, 50)))))
    lake.server.cli("ingest", tmp_path / "more.jsonl", table.full_name)
    assert (keying(table)["unkeyed_files"], table.rows()) == (0, points(range(50)))
    table.maintain()
    assert companion(table).rows() == with_cells(points(range(50)))


def test_a_null_argument_gives_a_null_key(lake):
    table = keyed_table(lake, 1)
    table.append([{"id": 1, "lat": None, "lon": 1.0, "kind": "a"}])
    table.maintain()
    assert companion(table).query("SELECT id FROM {table} WHERE cell IS NULL") == [(1,)]


def test_the_property_alone_keys_a_table_and_a_forged_pin_changes_nothing(new_server):
    lake = Warehouse(new_server(config='[maintenance]\nquiet = "100ms"'))
    table = Table.create(lake, columns=COLUMNS, properties={"nunatak.partition-by": KEY})
    table.append(points(range(5)))
    wait_until(lambda: keying(table)["companion"] and companion(table).rows(), "the companion")
    assert companion(table).rows() == with_cells(points(range(5)))

    pin, files = keying(table)["pin"], paths(table)
    assert json.loads(table.load().json["properties"]["nunatak.partition-pin"]) == pin
    table.set_properties({"nunatak.partition-pin": json.dumps(pin | {"field-id": 1, "mark": "0"})})
    table.maintain()
    assert json.loads(table.load().json["properties"]["nunatak.partition-pin"]) == pin
    assert paths(table) == files

    twin = Table.create(lake, "twin", COLUMNS, properties=table.load().json["properties"])
    twin.maintain()
    assert keying(twin)["pin"]["mark"] != pin["mark"]
    assert lake.catalog.load_table("sales.twin__keyed").schema().column_names == [
        *COLUMNS,
        "cell",
    ]


@pytest.mark.parametrize(
    ("key", "cause"),
    [
        ("geohash(lat, lon, 2)", "NAME = FUNCTION"),
        ("cell = nothing(lat)", "nothing"),
        ("cell = geohash(lat, lon)", "takes 3 arguments"),
        ("cell = geohash(lat, height, 2)", "height"),
        ("cell = geohash(lat, kind, 2)", "string column"),
        ("cell = geohash(1, 2, 2)", "at least one column"),
        ("KIND = geohash(lat, lon, 2)", "already has a column"),
    ],
)
def test_a_bad_key_is_refused_and_as_a_property_leaves_the_pin(lake, key, cause):
    table = keyed_table(lake, 1)
    pin = keying(table)["pin"]
    assert cause in table.refusal("partition-by", key)
    table.set_properties({"nunatak.partition-by": key})
    table.maintain()
    assert (keying(table)["pin"], cause in keying(table)["error"], is_served(table)) == (pin, True, True)


def test_another_key_is_a_rewrite_and_another_name_is_not(lake):
    table = keyed_table(lake)
    first, files = keying(table)["pin"], paths(table)
    table.command("partition-by", "area = geohash(lat, lon, 2)")
    table.maintain()
    assert (paths(table), list(companion(table).rows()[0])) == (files, [*COLUMNS, "area"])

    second = table.command("partition-by", "cell = geohash(lat, lon, 3)")["pin"]
    assert (second["field-id"] > first["field-id"], is_served(table)) == (True, False)
    table.maintain()
    assert companion(table).rows() == with_cells(points(range(20)), 3)

    table.command("partition-by", "--remove")
    assert (keying(table), is_served(table), table.rows()) == (None, False, points(range(20)))
    assert table.command("partition-by", KEY)["pin"]["field-id"] > second["field-id"]


def test_a_source_may_be_renamed_and_widened_but_not_dropped(lake):
    table = Table.create(lake, columns=COLUMNS | {"lat": "float"})
    table.append([{"id": 0, "lat": 57.5, "lon": 10.5, "kind": "a"}])
    table.command("partition-by", KEY)
    table.maintain()
    table.alter_column("lat", name="latitude", type="double")
    table.append([{"id": 1, "latitude": 57.5, "lon": 10.5, "kind": "a"}])
    table.maintain()
    assert [(row["latitude"], row["cell"]) for row in companion(table).rows()] == [(57.5, "u4")] * 2

    table.add_column("Cell", "string")
    assert (is_served(table), "another name" in keying(table)["error"]) == (False, True)
    table.drop_column("Cell")
    table.maintain()
    assert is_served(table)

    table.drop_column("lon")
    assert (is_served(table), "dropped" in keying(table)["error"]) == (False, True)
    table.append_ids(2)
    table.maintain()
    assert (table.ids(), len(paths(table))) == ([0, 1, 2], 1)


def test_no_column_can_take_a_keys_field_id(lake):
    table = keyed_table(lake, 1)
    column = {"id": keying(table)["pin"]["field-id"], "name": "more", "type": "string", "required": False}
    with pytest.raises(RefusedError, match="reserved"):
        table.set_columns([*table.load().schema()["fields"], column])


@pytest.fixture
def picky(new_server, tmp_path):
    """A table that is keyed by a plugin which fails on the id 13."""
    lake = Warehouse(new_server(config='[maintenance]\nquiet = "24h"'))
    (tmp_path / "picky.wasm").write_bytes(failing_on(13))
    lake.server.cli("plugin", "add", tmp_path / "picky.wasm")
    table = Table.create(lake)
    table.append_ids(1, 2)
    table.command("partition-by", "twin = picky(id)")
    table.maintain()
    return table


def test_a_failing_plugin_leaves_files_unkeyed_and_compaction_going(picky):
    picky.append_each([12, 13, 14])
    picky.maintain()
    shown = picky.command("show")
    assert (picky.ids(), shown["data_files"], shown["keying"]["unkeyed_files"]) == ([1, 2, 12, 13, 14], 1, 1)
    assert (shown["health"]["verdict"], "picky" in shown["keying"]["error"]) == ("failing", True)
    assert "keying failed" in picky.lake.server.cli("table", "show", picky.full_name).stdout
    assert [row["twin"] for row in companion(picky).rows()] == [1, 2]

    picky.delete_positions(13)
    picky.maintain()
    assert (keying(picky)["error"], [row["twin"] for row in companion(picky).rows()]) == (
        None,
        [1, 2, 12, 14],
    )


@pytest.mark.parametrize("way", ["command", "property", "drop"])
def test_a_plugin_is_held_until_its_pin_goes(picky, way):
    def is_removed():
        return picky.lake.server.cli("plugin", "remove", "picky", check=False).returncode == 0

    assert not is_removed()
    if way == "command":
        picky.command("partition-by", "--remove")
    elif way == "property":
        picky.update({"action": "remove-properties", "removals": ["nunatak.partition-by"]})
        assert not is_served(picky)
        picky.maintain()
    else:
        picky.lake.catalog.drop_table("sales.events")
    wait_until(is_removed, "the plugin's removal")
