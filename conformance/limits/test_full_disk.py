"""A full disk gives a clear error while reads and deletes go on, and writes resume when space returns."""

import itertools
import os
import shutil
from http.client import HTTPException

import pytest

from harness.catalog import error_of
from harness.protocols import TABLES
from harness.server import Server
from harness.tools import REPOSITORY
from harness.waiting import wait_until
from harness.warehouse import Warehouse
from limits.caps import MIB
from limits.parquet_bombs import varint
from limits.small_disk import ServerOnSmallDisk, can_mount
from limits.sockets import raw_client

CONFIG = '[storage]\nreserve_mb = 16\ngrace = "100ms"'
FULL = (507, "InsufficientStorage")
COMMIT = {"requirements": [], "updates": [{"action": "set-properties", "updates": {"a": "b"}}]}


class Objects:
    """Remembers what the server has acknowledged."""

    def __init__(self, server):
        self.server, self.raw, self.stored = server, raw_client(server), {}
        self._numbers = itertools.count()
        self.raw.call("PUT", "/files")

    def put(self, size):
        key, body = f"/files/{next(self._numbers)}", os.urandom(size)
        response = self.raw.call("PUT", key, body=body)
        if response.status == 200:
            self.stored[key] = body
        return response

    def delete_one(self):
        key = next(iter(self.stored))
        assert self.raw.call("DELETE", key).status == 204
        del self.stored[key]

    def can_put(self):
        try:
            return self.put(MIB).status == 200
        except (ConnectionError, HTTPException):
            return False

    def verify(self):
        assert self.stored
        assert [key for key, body in self.stored.items() if self.raw.call("GET", key).body != body] == []

    def verify_across_a_kill(self):
        self.verify()
        self.server.kill()
        self.server.start()
        self.verify()


@pytest.fixture
def small(tmp_path):
    if not can_mount(tmp_path):
        pytest.skip("this machine allows no unprivileged mounts")
    with ServerOnSmallDisk(tmp_path, 64, CONFIG) as server:
        yield server


def test_a_reserve_larger_than_the_free_space_refuses_content_and_nothing_else(new_server):
    first = new_server()
    objects = Objects(first)
    for size in (10, 10, MIB):
        objects.put(size)
    first.stop()
    reserve = shutil.disk_usage(first.root).free // MIB + 100_000
    with Server(first.root, env=first.env, config=f"[storage]\nreserve_mb = {reserve}") as cramped:
        objects.raw = raw_client(cramped)
        assert [objects.put(size).error for size in (0, 10, MIB)] == [FULL] * 3
        objects.delete_one()
        objects.verify()


def test_clients_fill_the_disk_and_make_room_by_deleting(small):
    objects, lake = Objects(small), Warehouse(small)
    lake.create_table()
    refusal = next(response for response in map(objects.put, [MIB] * 64) if response.status != 200)
    assert refusal.error == FULL and "the disk is full" in refusal.texts("Message")[0]
    # The refused upload's file is removed in the background, which may leave room for a little more.
    wait_until(lambda: objects.put(100_000).error == FULL, "small objects to be refused", interval=0)
    commit = lake.rest.send("POST", f"{TABLES}/events", COMMIT)
    assert error_of(commit)[0] == 500 and "the disk is full" in commit.text
    assert "a" not in lake.catalog.load_table("sales.events").properties
    objects.verify()
    assert len(objects.raw.call("GET", "/files").texts("Contents/Key")) == len(objects.stored)

    for _ in range(8):
        objects.delete_one()
    wait_until(objects.can_put, "the deleted objects' space", timeout=60, interval=0.05)
    lake.rest.post(f"{TABLES}/events", COMMIT)
    objects.verify_across_a_kill()


def test_deletes_go_on_when_another_program_takes_the_last_byte(small):
    objects, ballast = Objects(small), small.disk / "data/ballast"
    for size in (10, 10, MIB, MIB):
        objects.put(size)
    assert ballast.stat().st_size == 8 * MIB
    small.fill()
    assert objects.put(10).error == FULL
    objects.delete_one()
    assert not ballast.exists()
    objects.verify()

    # Now it takes the ballast's space too.
    small.fill()
    refusal = objects.raw.call("DELETE", next(iter(objects.stored)))
    assert refusal.status == 503 and "the disk is full" in refusal.texts("Message")[0]
    objects.verify()

    small.make_room()
    wait_until(lambda: objects.can_put() and ballast.exists(), "writes and the ballast", timeout=60)
    objects.verify_across_a_kill()


def write_much_to_the_catalog(server):
    padding = b"\1a" + os.urandom(3 * MIB)
    module = (REPOSITORY / "plugins/bundled/modules/geohash.wasm").read_bytes()
    (server.root / "large.wasm").write_bytes(module + b"\0" + varint(len(padding)) + padding)
    assert server.cli("plugin", "add", server.root / "large.wasm", check=False).returncode == 1


def test_a_store_that_meets_the_full_disk_is_restarted_with_nothing_lost(small):
    """There is just enough room to pass the check before a batch, and too little for the batch."""
    objects, lake = Objects(small), Warehouse(small)
    lake.create_table()
    for size in (10, MIB):
        objects.put(size)
    small.fill()
    wait_until(lambda: "ballast file was given up" in small.log_text(), "the ballast's space", interval=0.02)
    small.fill(leaving=2 * MIB + 8192)
    assert shutil.disk_usage(small.disk).free < 3 * MIB
    write_much_to_the_catalog(small)
    assert "a metadata sync failed" in small.log_text()
    objects.verify()

    small.make_room()
    wait_until(
        lambda: small.log_text().count("Nunatak is ready") == 2, "the restart", timeout=60, interval=0.02
    )
    assert objects.can_put()
    lake.rest.post(f"{TABLES}/events", COMMIT)
    objects.verify_across_a_kill()
    assert lake.catalog.load_table("sales.events").properties["a"] == "b"
