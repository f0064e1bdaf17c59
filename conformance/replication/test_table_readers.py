"""Reading a replica while its source takes one commit after another."""

import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from harness.spark import spark_rows, use_catalog
from harness.warehouse import Warehouse
from maintenance.table import Table
from replication.table_link import Link, remote_section


@pytest.fixture
def link(new_server, server, lake):
    """The source compacts as it goes."""
    far = remote_section("far", server.port, server.access_key, server.secret_key)
    return Link(Warehouse(new_server(config=f'[maintenance]\nquiet = "500ms"\n{far}')), lake)


def step(change, number):
    """Replaces the last step's two rows with its own. Half of it would show one row, none or four."""
    change.delete_keys([{"id": 2 * number - 2}, {"id": 2 * number - 1}])
    change.append([{"id": 2 * number}])
    change.append([{"id": 2 * number + 1}])


@contextmanager
def constant_commits(commit):
    """Gives the times at which the commits were acknowledged, which grow until the block ends."""
    times, is_over = [], threading.Event()

    def write():
        while not is_over.wait(0.05):
            commit(len(times) + 1)
            times.append(time.monotonic())

    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(write)
        try:
            yield times
        finally:
            is_over.set()
            writing.result()


@pytest.mark.parametrize("states", [3, pytest.param(40, marks=pytest.mark.long)])
def test_spark_only_sees_states_that_the_source_had(link, shared_spark, states):
    source = Table.create(link.source)
    source.append_ids(0, 1)
    link.start(source)
    use_catalog(shared_spark, link.destination.server, link.destination.name, cached=False)

    def read():
        ids = sorted(value for (value,) in spark_rows(shared_spark, "SELECT id FROM sales.events"))
        number = ids[0] // 2
        assert ids == [2 * number, 2 * number + 1]
        return number

    seen, deadline = [read()], time.monotonic() + 200
    with constant_commits(lambda number: source.commit(lambda change: step(change, number))) as times:
        while len(set(seen)) <= states:
            assert time.monotonic() < deadline, link.status(source)
            seen.append(read())
    assert seen == sorted(seen)
    link.caught_up(source)
    assert read() == len(times)


@pytest.mark.long
def test_the_lag_under_constant_commits(link):
    source, arrivals = Table.create(link.source), []
    replica = link.start(source)

    def commit(number):
        change = source.change()
        change.append([{"id": number}])
        request = change.request()
        request["updates"].append({"action": "set-properties", "updates": {"step": str(number)}})
        if not source.send(request):
            commit(number)

    def look():
        shown = int(replica.load().json["properties"].get("step", 0))
        arrivals.extend([time.monotonic()] * (shown - len(arrivals)))
        time.sleep(0.02)

    with constant_commits(commit) as times:
        end = time.monotonic() + 30
        while time.monotonic() < end:
            look()
    link.caught_up(source)
    look()
    lags = [max(arrived - committed, 0) for committed, arrived in zip(times, arrivals, strict=True)]
    print(f"{len(lags)} commits in 30 s; lag: median {statistics.median(lags):.2f} s, most {max(lags):.2f} s")
    assert max(lags) < 2
