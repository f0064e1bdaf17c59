"""The collector and the sweep, when readers and writers are on other nodes."""

import socket
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection

import pytest

from cluster.nodes import paused
from harness.waiting import wait_until
from tiers.server import POLL
from wire.client import target_of
from wire.expect import status_of
from wire.objects import MIB, noise, read

BODY_WRITE = r"PUT .*/bodies/"
QUICK = {"nodes": 2, "config": '[storage]\ngrace = "1s"\ncache_mb = 0\n', "env": {"NUNATAK_LEASE": "2s"}}


def put_status(node, key):
    return status_of(node.client("s3").put_object, Bucket="data", Key=key, Body=key.encode())


def slow_download(node, key):
    """Its small window keeps the node from reading far ahead."""
    url = node.client("s3", signature_version="s3v4").generate_presigned_url(
        "get_object", {"Bucket": "data", "Key": key}
    )
    connection = HTTPConnection("127.0.0.1", node.port, timeout=60)
    connection.connect()
    connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 256 << 10)
    connection.request("GET", target_of(url))
    return connection.getresponse()


def test_downloads_on_any_node_outlast_the_grace(new_cluster):
    cluster = new_cluster(**QUICK)
    s3, body = cluster.front.client("s3"), noise(16 * MIB)
    s3.create_bucket(Bucket="data")
    # Whichever node collects, one download is on the other.
    keys = ["first", "second"]
    for key in keys:
        s3.put_object(Bucket="data", Key=key, Body=body)
    s3.put_object(Bucket="data", Key="unread", Body=b"goes last, and is freed first")
    downloads = [slow_download(node, key) for node, key in zip(cluster.nodes, keys, strict=True)]
    for key in [*keys, "unread"]:
        s3.delete_object(Bucket="data", Key=key)

    wait_until(lambda: len(cluster.objects.bodies()) < 3, "the collector", interval=POLL)
    assert len(cluster.objects.bodies()) == 2
    assert all(download.read() == body for download in downloads)
    wait_until(lambda: not cluster.objects.bodies(), "the end of the holds", interval=POLL)


@pytest.mark.long
def test_a_paused_node_cannot_publish_a_body_that_was_swept(new_cluster, store_proxy):
    cluster = new_cluster(**QUICK, store_port=store_proxy.port)
    sleeper, other = cluster.nodes
    s3 = other.client("s3")
    s3.create_bucket(Bucket="data")
    assert put_status(sleeper, "before") == 200
    committed = cluster.objects.bodies()

    # It is paused after its body is stored, on its way to the commit.
    with ThreadPoolExecutor(1) as pool:
        stall = store_proxy.stall(BODY_WRITE, lands=True)
        late = pool.submit(put_status, sleeper, "late")
        stall.wait()
        with paused(sleeper):
            stall.release()
            wait_until(lambda: cluster.objects.bodies() == committed, "the sweep", interval=POLL)
        assert late.result() == 503

    assert status_of(s3.head_object, Bucket="data", Key="late") == 404
    wait_until(lambda: put_status(sleeper, "after") == 200, "a new run", interval=POLL)
    assert [read(s3, "data", key) for key in ("before", "after")] == [b"before", b"after"]


@pytest.mark.long
def test_what_a_dead_node_left_is_swept_however_late_it_lands(new_cluster, store_proxy):
    cluster = new_cluster(**QUICK, store_port=store_proxy.port)
    victim, other = cluster.nodes
    objects, s3 = cluster.objects, other.client("s3")
    s3.create_bucket(Bucket="data")
    assert put_status(victim, "kept") == 200
    committed = objects.bodies()
    with ThreadPoolExecutor(1) as pool:
        stall = store_proxy.stall(BODY_WRITE, lands=True)
        pool.submit(put_status, victim, "lost")
        stall.wait()
        victim.kill()
        stall.drop()

    [stray] = objects.bodies() - committed
    wait_until(lambda: objects.bodies() == committed, "the first sweep", interval=POLL)
    objects.store.s3.put_object(Bucket=objects.bucket, Key=stray, Body=b"held up in the network")
    wait_until(lambda: objects.bodies() == committed, "a later sweep", timeout=120, interval=POLL)
    assert read(s3, "data", "kept") == b"kept"
