"""A source server for buckets. The shared server and MinIO are its destinations."""

import pytest

from harness.server import Server
from replication.bucket_pair import Pair, remote
from tiers.peers import running_minio
from tiers.proxy import Proxy


@pytest.fixture(scope="module")
def minio(tmp_path_factory):
    with running_minio(tmp_path_factory.mktemp("minio")) as running:
        yield running


@pytest.fixture(scope="module")
def _proxy(server):
    with Proxy(server.port) as running:
        yield running


@pytest.fixture
def proxy(_proxy):
    """The way to the shared server for the remote `proxied`. It is up again after each test."""
    yield _proxy
    _proxy.go_down()
    _proxy.come_up()


@pytest.fixture(scope="module")
def sender(server, _proxy, tmp_path_factory):
    """Its day lasts 20 ms."""
    keys = server.access_key, server.secret_key
    config = remote("far", server.port, *keys) + remote("proxied", _proxy.port, *keys)
    config += remote("stranger", server.port, "NOBODY", "not-a-secret-here")
    with Server(tmp_path_factory.mktemp("sender"), env={"NUNATAK_DAY": "20ms"}, config=config) as running:
        yield running


@pytest.fixture
def pair(sender, s3):
    return Pair.between(sender, s3, "far")


@pytest.fixture
def proxied(sender, s3, proxy):
    return Pair.between(sender, s3, "proxied").configure()
