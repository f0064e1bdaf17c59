from functools import partial

import pytest

from tiers.peers import running_azurite, running_minio
from tiers.places import on_minio
from tiers.proxy import Proxy
from tiers.server import TIERS, TieredServer


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    """The server that these tests share. Its day lasts 30 ms, and its tiers are the default folders."""
    with TieredServer(tmp_path_factory.mktemp("server"), day="30ms") as shared:
        yield shared


@pytest.fixture(scope="package")
def s3(server):
    return server.s3


@pytest.fixture
def start(new_server):
    """Starts a server from `TieredServer`'s keyword arguments, and stops it at the test's end."""
    return partial(new_server, TieredServer)


@pytest.fixture(scope="package")
def minio(tmp_path_factory):
    with running_minio(tmp_path_factory.mktemp("minio")) as running:
        yield running


@pytest.fixture(scope="package")
def azurite(tmp_path_factory):
    with running_azurite(tmp_path_factory.mktemp("azurite")) as running:
        yield running


@pytest.fixture
def proxy(minio):
    with Proxy(minio.port) as running:
        yield running


@pytest.fixture
def remote(minio, proxy):
    """A bucket of MinIO's, behind `proxy`."""
    return on_minio(minio, proxy.port)


@pytest.fixture
def gateway(remote, start):
    """A server with the bucket `data`, a real day, and every colder tier at `remote`."""
    server = start(tiers=dict.fromkeys(TIERS[1:], remote.settings))
    server.new_bucket()
    return server
