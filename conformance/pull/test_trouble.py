"""Interruptions, and sources that change or are damaged."""

import re
import signal

import pytest
import requests

from harness.catalog import TIMEOUT, PlainRest
from harness.server import Server
from harness.waiting import wait_until
from harness.warehouse import Warehouse
from maintenance.table import Table
from pull.command import Pull, outcome_of
from pull.judging import assert_same_history
from tiers.proxy import Proxy

DATA_FILE = r"GET .*\.parquet"


def read_of(entry):
    return f"GET /{re.escape(entry.path.removeprefix('s3://'))}"


def data_files_in(lake):
    listed = lake.s3.list_objects_v2(Bucket=lake.name).get("Contents", [])
    return [item["Key"] for item in listed if item["Key"].endswith(".parquet")]


@pytest.mark.parametrize("interruption", ["crash", "ctrl-c"])
def test_an_interrupted_pull_shows_nothing_and_carries_on(origin, old, source, new_server, interruption):
    source.append_each(range(5))
    lake = Warehouse(new_server())
    pull = Pull(old, lake)
    with Proxy(origin.port) as proxy:
        pull.options["--s3-endpoint"] = f"http://127.0.0.1:{proxy.port}"
        stall = proxy.stall(read_of(source.data_files()[0]))
        with pull.running() as process:
            assert "0 of 1 tables done; sales.events" in process.stderr.readline()
            wait_until(lambda: len(data_files_in(lake)) == 4, "the other data files")
            if interruption == "crash":
                lake.server.kill()
            else:
                process.send_signal(signal.SIGINT)
            assert outcome_of(process).status == 1
        stall.drop()
        lake.server.restart()
        assert lake.s3tables.list_tables(tableBucketARN=lake.arn)["tables"] == []

        proxy.log.clear()
        assert pull.run().events["status"] == "copied"
        assert len(proxy.replies(DATA_FILE)) == 1
    assert_same_history(source, Table(lake))
    assert len(data_files_in(lake)) == 5


def test_a_snapshot_that_expires_during_the_copy(source, copy, pull, proxy):
    expiring = source.append_ids(1)
    [file] = source.data_files()
    second = source.append_ids(2)
    source.remove_file_of(1)
    stall = proxy.stall(read_of(file))
    with pull.running() as process:
        stall.wait()
        source.update({"action": "remove-snapshots", "snapshot-ids": [expiring, second]})
        source.store.delete(file.path)
        stall.release()
        assert outcome_of(process).events["status"] == "copied"
    assert expiring not in copy.load().snapshots
    assert_same_history(source, copy)


def test_a_damaged_table_does_not_stop_the_others(origin, old, lake, pull):
    paths = {}
    for name in ("longer", "missing", "sound"):
        table = Table.create(old, name)
        table.append_ids(1)
        paths[name] = table.data_files()[0].path
    for name in ("longer", "missing"):
        url = f"{origin.url}/_nunatak/v1/force-delete"
        requests.post(
            url, json={"path": paths[name]}, headers=old.rest.headers, timeout=TIMEOUT
        ).raise_for_status()
    table.store.put(paths["longer"], bytes(100_000))

    outcome = pull.attempt()
    assert outcome.status == 1
    assert outcome.statuses == {"sales.longer": "failed", "sales.missing": "failed", "sales.sound": "copied"}
    assert f"sales.longer: {paths['longer']} has 100000 bytes" in outcome.stderr
    assert f"sales.missing: {paths['missing']} " in outcome.stderr
    assert lake.catalog.list_tables("sales") == [("sales", "sound")]


def test_keys_and_tokens_that_expire_are_renewed(lake, copy, tmp_path):
    with Server(tmp_path) as first:
        old = Warehouse(first)
        Table.create(old).append_ids(1, 2)
    with Server(tmp_path, env=first.env, config='token_lifetime = "3s"') as brief, Proxy(brief.port) as proxy:
        old.server = brief
        pull = Pull(old, lake)
        pull.options["--s3-endpoint"] = f"http://127.0.0.1:{proxy.port}"
        stall = proxy.stall(DATA_FILE)
        with pull.running() as process:
            stall.wait()
            later = PlainRest(brief, old.name)
            wait_until(lambda: later.send("GET", "namespaces").status_code == 401, "a later token's end")
            stall.release()
            assert outcome_of(process).events["status"] == "copied"
        assert len(proxy.replies(DATA_FILE)) == 2
    assert copy.ids() == [1, 2]
