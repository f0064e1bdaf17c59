"""A single node whose bodies are in an object store."""

import shutil
from contextlib import ExitStack

import pytest

from cluster.nodes import Objects
from harness.server import Server
from harness.waiting import wait_until
from tiers.expect import unavailable
from tiers.peers import running_azurite
from tiers.places import file_sizes, in_folder, on_azurite
from tiers.server import POLL, toml
from wire.expect import refused, status_of
from wire.objects import MIB, noise, read

BODY_READ, BODY_WRITE = r"GET .*/bodies/", r"PUT .*/bodies/"
SMALL = noise(4096)


class Node(Server):
    def __init__(self, root, storage):
        super().__init__(root)
        self.configure(storage)
        self.s3 = self.client("s3")

    def configure(self, storage):
        self._config = f'[storage]\ngrace = "200ms"\n{storage}'

    def put(self, key, body, **options):
        self.s3.put_object(Bucket="data", Key=key, Body=body, **options)

    def get(self, key, **options):
        return read(self.s3, "data", key, **options)


@pytest.fixture
def start(new_server):
    def with_storage(storage):
        node = new_server(Node, storage=storage)
        node.s3.create_bucket(Bucket="data")
        return node

    return with_storage


@pytest.fixture
def objects(object_store, store_proxy):
    return Objects(object_store, store_proxy.port)


@pytest.fixture
def node(start, objects):
    return start(objects.setting())


def test_bodies_go_to_the_store_and_leave_it_when_deleted(start, objects):
    node = start(objects.setting() + "cache_mb = 4\n")
    bodies = {str(size): noise(size) for size in (1, MIB - 256, MIB, 19 * MIB + 1)}
    for key, body in bodies.items():
        node.put(key, body)
    node.put("sealed", bodies[str(MIB)], ServerSideEncryption="AES256")
    assert len(objects.bodies()) == len(bodies) + 1
    assert file_sizes(node.data_dir / "bodies") == {}

    node.restart()
    for key, body in (bodies | {"sealed": bodies[str(MIB)]}).items():
        assert node.get(key) == body
        middle = len(body) // 2
        assert node.get(key, Range=f"bytes={middle}-{middle + 70_000}") == body[middle : middle + 70_001]
    cache = node.data_dir / "body-cache"
    wait_until(lambda: 0 < sum(file_sizes(cache).values()) <= 4 * MIB, "a bounded cache", timeout=5)

    for key in [*bodies, "sealed"]:
        node.s3.delete_object(Bucket="data", Key=key)
    wait_until(lambda: not objects.bodies() and not file_sizes(cache), "the collector", interval=POLL)


def test_a_small_body_costs_one_request_each_way_and_none_once_cached(node, store_proxy):
    node.put("key", SMALL)
    assert node.get("key") == SMALL
    assert (len(store_proxy.replies(BODY_WRITE)), len(store_proxy.replies(BODY_READ))) == (1, 0)
    node.restart()
    assert [node.get("key"), node.get("key")] == [SMALL, SMALL]
    assert len(store_proxy.replies(BODY_READ)) == 1


def test_damage_in_the_cache_or_on_the_way_does_not_last(node, store_proxy):
    node.put("key", SMALL)
    [chunk] = (node.data_dir / "body-cache").iterdir()
    chunk.write_bytes(bytes(chunk.stat().st_size))
    assert node.get("key") == SMALL
    shutil.rmtree(node.data_dir / "body-cache")
    assert node.get("key") == SMALL

    node.restart()
    store_proxy.spoils = BODY_READ
    with refused(500, "InternalError"):
        node.get("key")
    store_proxy.spoils = None
    assert node.get("key") == SMALL


def test_an_outage_is_a_503_and_ends_by_itself(node, store_proxy):
    node.put("old", SMALL)
    store_proxy.go_down()
    node.restart()
    with unavailable("the object store"):
        node.get("old")
    with unavailable("the object store"):
        node.put("new", SMALL)
    assert status_of(node.s3.head_object, Bucket="data", Key="new") == 404

    store_proxy.come_up()
    node.put("new", SMALL)
    assert node.get("old") == SMALL


def test_a_body_is_missing_only_if_the_marker_is_not(node, objects):
    node.put("key", SMALL)
    node.restart()
    [body] = objects.bodies()
    objects.store.s3.delete_object(Bucket=objects.bucket, Key=body)
    with refused(500, "InternalError"):
        node.get("key")
    objects.store.s3.delete_object(Bucket=objects.bucket, Key="lake/marker")
    with unavailable("the object store"):
        node.get("key")


def test_a_start_is_refused_if_the_bodies_are_elsewhere(start, node, objects, object_store):
    node.put("key", SMALL)
    with pytest.raises(RuntimeError, match="belongs to another deployment"):
        start(objects.setting())

    local = start("")
    local.put("key", SMALL)
    for server, storage, cause in [
        (local, Objects(object_store).setting(), "the bodies are in the data folder"),
        (node, "", f"bodies are in {objects.url}"),
        (node, Objects(object_store).setting(), "their marker cannot be read"),
    ]:
        server.configure(storage)
        with pytest.raises(RuntimeError, match=cause):
            server.restart()
    for server, storage in [(local, ""), (node, objects.setting())]:
        server.configure(storage)
        server.start()
        assert server.get("key") == SMALL


def test_a_tier_without_an_address_is_beside_the_bodies(node, objects):
    body = noise(200_000)
    node.put("key", body, StorageClass="STANDARD_IA")
    wait_until(lambda: not objects.bodies(), "the move", interval=POLL)
    assert node.get("key") == body
    assert any("/infrequent/" in key for key in objects.store.sizes(objects.bucket))
    assert file_sizes(node.data_dir / "tiers") == {}


@pytest.mark.long
def test_a_store_that_never_answers_is_given_up_on(node, store_proxy):
    node.put("key", SMALL)
    node.restart()
    store_proxy.stall(BODY_READ)
    with unavailable("the object store"):
        read(node.client("s3", read_timeout=15), "data", "key")


@pytest.mark.parametrize("kind", ["folder", pytest.param("azure", marks=pytest.mark.long)])
def test_other_back_ends(start, tmp_path, kind):
    with ExitStack() as running:
        if kind == "folder":
            place = in_folder(tmp_path / "objects")
        else:
            place = on_azurite(running.enter_context(running_azurite(tmp_path)))
        node, large = start(f"objects = {toml(place.settings)}\n"), noise(10 * MIB)
        node.put("small", SMALL)
        node.put("large", large)
        node.restart()
        assert (node.get("small"), node.get("large")) == (SMALL, large)
        node.s3.delete_object(Bucket="data", Key="large")
        wait_until(lambda: sum("bodies/" in name for name in place.sizes()) == 1, "a delete", interval=POLL)
        node.stop()
