from contextlib import ExitStack

import pytest

from cluster.nodes import Cluster
from cluster.postgres import Postgres
from tiers.peers import running_minio
from tiers.proxy import Proxy


@pytest.fixture(scope="session")
def postgres(tmp_path_factory):
    """A test that stops it must start it again."""
    with Postgres(tmp_path_factory.mktemp("postgres")) as running:
        yield running


@pytest.fixture(scope="session")
def object_store(tmp_path_factory):
    with running_minio(tmp_path_factory.mktemp("minio")) as running:
        yield running


@pytest.fixture
def store_proxy(object_store):
    """Counts, holds or refuses the requests of servers that are given its port."""
    with Proxy(object_store.port) as running:
        yield running


@pytest.fixture(scope="session")
def cluster(tmp_path_factory, postgres, object_store):
    """The three nodes that tests share. A test that stops or configures one takes `new_cluster`."""
    with Cluster(tmp_path_factory.mktemp("cluster"), postgres, object_store) as shared:
        yield shared


@pytest.fixture
def new_cluster(tmp_path_factory, postgres, object_store):
    """Starts a cluster from `Cluster`'s keyword arguments, and stops it at the test's end."""
    with ExitStack() as running:
        yield lambda **options: running.enter_context(
            Cluster(tmp_path_factory.mktemp("cluster"), postgres, object_store, **options)
        )
