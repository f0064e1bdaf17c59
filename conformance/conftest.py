import uuid
from contextlib import ExitStack

import pytest

from harness.environment import isolate_this_process
from harness.server import Server


def pytest_configure():
    isolate_this_process()


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """The server that tests share. A test that stops or configures one takes `new_server`."""
    with Server(tmp_path_factory.mktemp("server")) as shared:
        yield shared


@pytest.fixture(scope="session")
def s3(server):
    return server.client("s3")


@pytest.fixture
def bucket(s3):
    name = f"bucket-{uuid.uuid4().hex[:16]}"
    s3.create_bucket(Bucket=name)
    return name


@pytest.fixture
def new_server(tmp_path_factory):
    """Starts a server from `Server`'s keyword arguments, and stops it at the test's end."""
    with ExitStack() as running:
        yield lambda **options: running.enter_context(Server(tmp_path_factory.mktemp("server"), **options))
