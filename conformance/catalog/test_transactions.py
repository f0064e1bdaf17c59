"""Commits to several tables at once."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests

from harness.catalog import error_of
from harness.commits import LightWriter, describe
from harness.protocols import TABLES, outcome_of
from harness.table_contents import ids_of
from harness.waiting import wait_until
from harness.warehouse import Warehouse
from wire.policies import allow, deny

NAMES = ["a", "b", "c"]


def transact(rest, changes):
    named = [{"identifier": {"namespace": ["sales"], "name": name}} | changes[name] for name in changes]
    return rest.send("POST", "transactions/commit", {"table-changes": named})


def stamp(value):
    return {"requirements": [], "updates": [{"action": "set-properties", "updates": {"stamp": str(value)}}]}


def stamps(rest):
    return {rest.get(f"{TABLES}/{name}")["metadata"].get("properties", {}).get("stamp") for name in NAMES}


@pytest.fixture
def tables(lake):
    return {name: lake.create_table(name) for name in NAMES}


def test_appends_to_several_tables_land_together_and_once(lake, tables):
    changes = {name: LightWriter(lake.server, table).append_request(1) for name, table in tables.items()}
    assert [transact(lake.rest, changes).status_code for _ in range(2)] == [204, 204]
    assert [ids_of(table) for table in tables.values()] == [[1]] * 3


def test_one_refused_change_refuses_them_all(lake, tables):
    missing_file = describe(f"{tables['c'].location()}/data/missing.parquet", 100)
    unmet = {"type": "assert-current-schema-id", "current-schema-id": 9}
    for last, status in [
        ({"c": stamp(1) | {"requirements": [unmet]}}, 409),
        ({"c": {"requirements": [], "updates": [{"action": "set-current-schema", "schema-id": 9}]}}, 400),
        ({"c": LightWriter(lake.server, tables["c"]).request(missing_file)}, 400),
        ({"missing": stamp(1)}, 404),
    ]:
        assert error_of(transact(lake.rest, {"a": stamp(1), "b": stamp(1)} | last))[0] == status
        assert stamps(lake.rest) == {None}


def test_a_transaction_needs_the_right_to_write_every_table(lake, tables, add_caller):
    closed = lake.s3tables.get_table(**lake.address("c"))["tableARN"]
    caller = add_caller(allow("s3tables:*"), deny("s3tables:UpdateTableMetadataLocation", closed))
    assert outcome_of(transact, caller.rest, dict.fromkeys(NAMES, stamp(1))).verdict == "denied"
    assert stamps(lake.rest) == {None}
    assert transact(caller.rest, dict.fromkeys("ab", stamp(1))).status_code == 204


def test_transactions_that_name_tables_in_different_orders_do_not_mix(rest, tables):
    def send(number, order):
        return transact(rest, dict.fromkeys(order, stamp(number))).status_code

    with ThreadPoolExecutor(6) as pool:
        assert set(pool.map(send, itertools.count(), list(itertools.permutations(NAMES)) * 4)) == {204}
    assert len(stamps(rest)) == 1


def test_kill_9_leaves_all_of_a_transaction_or_none(new_server):
    lake = Warehouse(new_server())
    for name in NAMES:
        lake.create_table(name)
    acknowledged = []

    def write_until_killed():
        with pytest.raises(requests.RequestException):
            while True:
                assert transact(lake.rest, dict.fromkeys(NAMES, stamp(len(acknowledged)))).status_code == 204
                acknowledged.append(len(acknowledged))

    for goal in range(1, 6):
        goal += len(acknowledged)
        with ThreadPoolExecutor(1) as pool:
            writer = pool.submit(write_until_killed)
            try:
                wait_until(lambda goal=goal: len(acknowledged) >= goal, "commits", timeout=20, interval=0.003)
            finally:
                lake.server.kill()
                writer.result()
        lake.server.start()
        assert stamps(lake.rest) in ({str(acknowledged[-1])}, {str(acknowledged[-1] + 1)})
