"""What a companion or a pin must not leave behind."""

import json

from harness.waiting import wait_until
from harness.warehouse import Warehouse
from keyed.points import companion, is_served, keyed_table, points, with_cells
from maintenance.orphans import sweep_until_gone
from maintenance.table import Table
from plugins.modules import failing_on


def test_orphan_removal_takes_the_metadata_of_a_version_that_was_never_served(new_server):
    server = new_server(config='[maintenance]\nquiet = "24h"')
    table = keyed_table(Warehouse(server))
    table.store.put(stray := f"{table.location}/metadata/keyed/00001-lost.metadata.json", b"{}")
    server.env["NUNATAK_DAY"] = "50ms"
    server.restart()
    sweep_until_gone(table, stray)
    assert companion(table).rows() == with_cells(points(range(20)))


def test_an_erasure_that_may_delete_no_file_still_withdraws_it(lake):
    table = keyed_table(lake, properties={"gc.enabled": "false"})
    table.remove_file_of(0)
    table.append(points([20]))
    table.attempt("erase", "--where", "id = 0", "--dry-run")
    assert is_served(table)
    assert not json.loads(table.attempt("erase", "--where", "id = 0").stdout)["complete"]
    assert not is_served(table)


def test_a_plugin_is_released_when_its_table_is_dropped_and_registered_at_once(lake, tmp_path):
    (tmp_path / "picky.wasm").write_bytes(failing_on(13))
    lake.server.cli("plugin", "add", tmp_path / "picky.wasm")
    table = Table.create(lake)
    file = table.load().file
    table.command("partition-by", "twin = picky(id)")
    lake.catalog.drop_table("sales.events")
    lake.catalog.register_table("sales.events", file)
    wait_until(
        lambda: lake.server.cli("plugin", "remove", "picky", check=False).returncode == 0,
        "the plugin's removal",
    )
