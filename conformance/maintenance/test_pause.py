"""`table pause` and `table resume`, and the pause that a registered table starts with."""

import pytest

from harness.protocols import Caller, glue_input
from harness.waiting import wait_until
from harness.warehouse import Warehouse
from maintenance.table import Table

EXPIRE_AT_ONCE = {"history.expire.max-snapshot-age-ms": "1"}


def statuses(table):
    report = table.maintain()
    return [report[job]["status"] for job in ("compaction", "expiry", "orphans")]


def test_a_paused_table_is_untouched_even_on_request_and_after_a_crash(new_server):
    lake = Warehouse(new_server(config='[maintenance]\nquiet = "50ms"'))
    table, control = Table.create(lake, properties=EXPIRE_AT_ONCE), Table.create(lake, "control")
    table.command("pause")
    table.command("pause")
    appended = table.append_each(range(5))
    lake.server.kill()
    lake.server.start()
    control.append_each(range(5))
    wait_until(lambda: len(control.files()) == 1, "the other table's compaction", timeout=20)
    assert statuses(table) == ["Paused"] * 3
    assert list(table.load().snapshots) == appended

    table.command("resume")
    wait_until(lambda: len(table.files()) == 1, "compaction", timeout=20)
    assert table.ids() == [0, 1, 2, 3, 4]


def test_resuming_does_not_enable_a_disabled_job(lake):
    table = Table.create(lake)
    lake.configure("icebergCompaction", status="disabled")
    table.command("pause")
    table.command("resume")
    assert statuses(table) == ["Disabled", "Successful", "Successful"]


def register_again(table, protocol="rest"):
    lake, file = table.lake, table.load().file
    lake.catalog.drop_table("sales.events")
    if protocol == "rest":
        lake.catalog.register_table("sales.again", file)
    else:
        Caller(lake).glue.create_table(DatabaseName="sales", TableInput=glue_input("again", file))
    return Table(lake, "again")


@pytest.mark.parametrize(("protocol", "commits"), [("rest", 1), ("rest", 2), ("glue", 2)])
def test_a_registered_table_keeps_its_history_until_it_is_resumed(lake, protocol, commits):
    old = Table.create(lake, properties=EXPIRE_AT_ONCE)
    history = old.append_each(range(commits))
    table = register_again(old, protocol)
    shown = table.command("show")
    for job in ("expiry", "orphans"):
        assert shown["jobs"][job]["status"] == "Paused"
        assert "registered" in shown["jobs"][job]["message"]
    assert "table resume" in lake.server.cli("table", "show", table.full_name).stdout

    table.append_ids(9)
    assert statuses(table) == ["Successful", "Paused", "Paused"]
    assert len(table.files()) == 1
    assert table.load().snapshots.keys() >= set(history)

    table.command("resume")
    assert statuses(table) == ["Successful"] * 3
    assert len(table.load().snapshots) == 1


def test_a_registered_table_without_history_is_not_paused(lake):
    assert statuses(register_again(Table.create(lake))) == ["Successful"] * 3
