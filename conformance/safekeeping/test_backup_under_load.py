"""A backup is one instant, whatever is written, replaced and compacted meanwhile."""

import itertools
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from harness.tools import nunatak_binary
from harness.waiting import wait_until
from harness.warehouse import Warehouse
from safekeeping.contents import ids, table_ids
from wire.objects import noise, read

SIZE = 150_000


def body(number):
    return number.to_bytes(4) + noise(SIZE, number)


@contextmanager
def writing(lake):
    """Each round commits its number to a table, then overwrites an object with it. Gives those done."""
    stop, done, table = threading.Event(), [], lake.create_table("events", ids().schema)

    def write():
        for number in itertools.takewhile(lambda _: not stop.is_set(), itertools.count()):
            table.refresh().append(ids(number))
            lake.s3.put_object(Bucket="data", Key="latest", Body=body(number))
            done.append(number)

    def churn():
        s3 = lake.server.client("s3")
        for number in itertools.takewhile(lambda _: not stop.is_set(), itertools.count()):
            s3.put_object(Bucket="data", Key=f"churn/{number % 8}", Body=noise(SIZE if number % 2 else 99))

    with ThreadPoolExecutor() as pool:
        writers = [pool.submit(write), pool.submit(churn)]
        try:
            wait_until(lambda: len(done) > 1 or writers[0].done(), "the first rounds", interval=0.01)
            yield done
        finally:
            stop.set()
        for writer in writers:
            writer.result()


def assert_is_one_instant(copy, lake, acknowledged):
    stored = read(copy.s3, "data", "latest")
    latest = int.from_bytes(stored[:4])
    assert (stored, latest >= acknowledged) == (body(latest), True)
    assert table_ids(copy, lake=lake.name) in (list(range(latest + 1)), list(range(latest + 2)))
    assert copy.cli_json("check")["findings"] == []
    copy.stop()


@pytest.fixture
def lake(start):
    server = start(storage={"grace": "5ms"}, maintenance={"quiet": "10ms"})
    server.new_bucket()
    return Warehouse(server)


@pytest.mark.parametrize("backups", [2, pytest.param(40, marks=pytest.mark.long)])
def test_each_backup_restores_to_one_instant(start, lake, tmp_path, backups):
    acknowledged = []
    with writing(lake) as done:
        for number in range(backups):
            acknowledged.append(done[-1])
            lake.server.cli("backup", tmp_path / "backup")
            lake.server.cli("restore", tmp_path / "backup", tmp_path / str(number))
        assert lake.server.cli_json("check")["findings"] == []
    for number, last in enumerate(acknowledged):
        assert_is_one_instant(start(tmp_path / str(number)), lake, last)


@pytest.mark.long
def test_a_backup_that_is_killed_at_any_moment_leaves_a_whole_one(start, lake, tmp_path):
    server, backup = lake.server, tmp_path / "backup"
    env = server.client_env() | server.env | {"NUNATAK_URL": server.url, "TMPDIR": str(tmp_path)}
    with writing(lake) as done:
        acknowledged, started = done[-1], time.monotonic()
        server.cli("backup", backup)
        took = time.monotonic() - started
        for number in range(30):
            with subprocess.Popen([nunatak_binary(), "backup", backup], env=env) as command:
                time.sleep(took * number / 30)
                command.kill()
            server.cli("restore", backup, tmp_path / str(number))
    for number in range(30):
        assert_is_one_instant(start(tmp_path / str(number)), lake, acknowledged)
