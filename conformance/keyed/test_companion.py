"""What `<table>__keyed` shows, who may use it, and how long its files last."""

import itertools
import threading

import pytest
from pyiceberg.exceptions import BadRequestError

from harness.protocols import PROTOCOLS, TABLES, Caller, object_at, outcome_of, vended_client
from harness.waiting import wait_until
from harness.warehouse import NAMESPACE, Warehouse
from keyed.points import COLUMNS, KEY, companion, is_served, keyed_table, keying, paths, points, with_cells
from maintenance.table import Table
from maintenance.traces import traces
from wire.expect import denied
from wire.policies import allow, deny

NAME = "events__keyed"


def own_files(table):
    return companion(table).reachable() - table.reachable()


def test_it_is_missing_until_the_first_pass(lake):
    table = Table.create(lake, columns=COLUMNS)
    table.append(points(range(3)))
    table.command("partition-by", KEY)
    assert (is_served(table), keying(table)["companion"], keying(table)["unkeyed_files"]) == (False, None, 1)
    table.maintain()
    source = companion(table).load().head()["summary"]["nunatak.source-snapshot-id"]
    assert int(source) == table.load().refs["main"] == keying(table)["companion"]["source_snapshot_id"]


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_each_protocol_reads_it_and_refuses_a_commit(lake, protocol):
    table, caller = keyed_table(lake), Caller(lake)
    keyed = caller.load(protocol, NAME)
    assert sorted(keyed.scan().to_arrow().to_pylist(), key=lambda row: row["id"]) == with_cells(table.rows())
    before = table.load().file
    outcome = caller.point_at(protocol, before, NAME)
    assert outcome.verdict in ("denied", "invalid") and "__keyed" in outcome.message
    assert (table.load().file, companion(table).load().file) == (before, keyed.metadata_location)


def test_every_listing_has_it_a_page_at_a_time(lake):
    keyed_table(lake, 1)
    pages = lake.s3tables.get_paginator("list_tables").paginate(tableBucketARN=lake.arn, maxTables=1)
    listed = [each for page in pages for each in page["tables"]]
    assert [each["name"] for each in listed] == ["events", NAME]
    assert lake.s3tables.get_table(tableArn=listed[1]["tableARN"])["name"] == NAME
    in_glue = Caller(lake).glue.get_tables(DatabaseName=NAMESPACE)["TableList"]
    assert [each["StorageDescriptor"]["Columns"][-1]["Name"] for each in in_glue] == ["kind", "cell"]


def test_every_other_change_is_refused(lake):
    table, address = keyed_table(lake, 1), lake.address(NAME)
    arn = lake.s3tables.get_table(**address)["tableARN"]
    commit = {"updates": [{"action": "set-properties", "updates": {"a": "b"}}]}
    outcomes = [
        outcome_of(lake.rest.send, "POST", f"{TABLES}/{NAME}", commit),
        outcome_of(lake.rest.send, "DELETE", f"{TABLES}/{NAME}"),
        outcome_of(lake.s3tables.delete_table, **address),
        outcome_of(lake.s3tables.rename_table, **address, newName="other"),
        outcome_of(lake.s3tables.tag_resource, resourceArn=arn, tags={"a": "b"}),
        outcome_of(Caller(lake).glue.delete_table, DatabaseName=NAMESPACE, Name=NAME),
    ]
    assert [(each.verdict, "read-only" in each.message) for each in outcomes] == [("denied", True)] * 6
    for command in (["maintain"], ["erase", "--where", "id = 0"], ["partition-by", "--remove"]):
        assert "read-only" in companion(table).refusal(*command)

    keys = vended_client(lake.server, lake.rest.get(f"{TABLES}/{NAME}")["config"])
    assert keys.get_object(**object_at(min(paths(table))))["Body"].read().startswith(b"PAR1")
    with denied():
        keys.put_object(**object_at(f"{table.location}/data/stray"), Body=b"")
    assert companion(table).rows() == with_cells(points([0]))


def test_the_suffix_is_reserved(lake):
    lake.create_table()
    with pytest.raises(BadRequestError, match="reserved"):
        lake.create_table("other__keyed")
    with pytest.raises(BadRequestError, match="reserved"):
        lake.catalog.rename_table("sales.events", "sales.Other__KEYED")


def test_it_obeys_the_policy_on_its_base(lake, add_user):
    def verdict(*statements):
        user = add_user(*statements)
        caller = Caller(lake, user.access_key, user.secret_key)
        return outcome_of(caller.s3tables.get_table_metadata_location, **lake.address(NAME)).verdict

    keyed_table(lake, 1)
    base = lake.s3tables.get_table(**lake.address())["tableARN"]
    by_name = deny("s3tables:*", Condition={"StringEquals": {"s3tables:tableName": "events"}})
    assert verdict(allow("s3tables:*", base)) == "ok"
    assert verdict(allow("s3tables:*"), deny("s3tables:*", base)) == "denied"
    assert verdict(allow("s3tables:*"), by_name) == "denied"


def test_deletes_that_wait_for_compaction_apply_to_it(new_server, version):
    """Unasked, so few deletes do not get a file rewritten."""
    table = keyed_table(Warehouse(new_server(config='[maintenance]\nquiet = "100ms"')), 200, version=version)
    files = paths(table)
    table.delete_positions(3)
    table.delete_keys({"id": 4}, {"id": 5})
    table.append(points([5], "again"))
    wait_until(lambda: keying(table)["companion"]["is_current"], "the companion to catch up")
    assert files < paths(table) and len(companion(table).delete_files()) == 2
    assert companion(table).rows() == with_cells(table.rows())
    assert companion(table).query("SELECT id, kind FROM {table} WHERE id IN (3, 4, 5)") == [(5, "again")]


def test_under_steady_appends_it_shows_exactly_its_source(lake):
    def write():
        while not done.is_set():
            start = next(starts)
            writer.append(points([start]))
            writer.delete_keys({"id": start - 1})

    table, writer = keyed_table(lake), Table(lake)
    done, starts, sources = threading.Event(), itertools.count(20), set()
    thread = threading.Thread(target=write)
    thread.start()
    try:

        def has_moved_often():
            table.maintain()
            source = int(companion(table).load().head()["summary"]["nunatak.source-snapshot-id"])
            assert companion(table).rows() == with_cells(table.rows(source))
            sources.add(source)
            return len(sources) >= 5

        wait_until(has_moved_often, "five versions", interval=0)
    finally:
        done.set()
        thread.join()


def test_a_rollback_withdraws_it_only_if_it_passes_the_source(lake):
    table = keyed_table(lake)
    first, source = table.load().snapshots
    table.append(points([20]))
    table.command("rollback", source)
    assert is_served(table)
    table.command("rollback", first)
    assert not is_served(table)
    table.maintain()
    assert companion(table).rows() == with_cells(points(range(20)))


@pytest.mark.parametrize("is_deleted_first", [False, True])
def test_an_erasure_withdraws_it_and_leaves_no_trace(lake, is_deleted_first):
    table = keyed_table(lake)
    table.append(points([20], "zz-secret"))
    table.maintain()
    table.append(points([21]))
    table.maintain()
    assert own_files(table) & traces(lake.s3, lake.name, "zz-secret")
    if is_deleted_first:
        table.remove_file_of(20)
    assert table.command("erase", "--where", "kind = 'zz-secret'")["complete"]
    assert (is_served(table), traces(lake.s3, lake.name, "zz-secret")) == (False, set())
    table.maintain()
    assert companion(table).rows() == with_cells(table.rows())


def test_it_follows_a_rename_a_drop_and_an_undrop(lake):
    table, renamed = keyed_table(lake), Table(lake, "places")
    lake.catalog.rename_table("sales.events", "sales.places")
    assert (is_served(table), companion(renamed).rows()) == (False, with_cells(points(range(20))))
    lake.catalog.drop_table("sales.places")
    assert not is_served(renamed)
    renamed.command("undrop")
    renamed.maintain()
    assert companion(renamed).rows() == with_cells(points(range(20)))


def test_a_purge_takes_every_version_from_a_chosen_location(lake):
    lake.s3.create_bucket(Bucket=f"{lake.name}-own")
    location = f"s3://{lake.name}-own/events"
    table = keyed_table(lake, location=location)
    table.append(points([20]))
    table.maintain()
    lake.catalog.purge_table("sales.events")
    lake.end_grace()
    assert lake.stored_under(location) == set()


def test_its_files_are_guarded_and_outlast_expiry_until_it_moves_on(new_server):
    lake = Warehouse(new_server(config='[maintenance]\nquiet = "24h"'))
    table = keyed_table(lake, properties={"history.expire.max-snapshot-age-ms": "1"})
    old = companion(table).reachable()
    lake.configure("icebergCompaction", status="disabled")
    table.remove_file_of(0)
    table.append(points([20]))
    table.maintain()
    assert (len(table.load().snapshots), own_files(table)) == (1, old)
    for path in old:
        with denied():
            lake.s3.delete_object(**object_at(path))
    assert companion(table).rows() == with_cells(points(range(20)))

    lake.configure("icebergCompaction")
    table.maintain()
    assert (companion(table).ids(), old <= table.stored()) == ([20], True)

    # With days this short, the grace is over.
    lake.server.env["NUNATAK_DAY"] = "100ms"
    lake.server.restart()
    table.maintain()
    assert not old & table.stored()
    assert companion(table).rows() == with_cells(points([20]))
