from contextlib import ExitStack

import pytest

from tiers.server import TieredServer


@pytest.fixture
def start(tmp_path_factory):
    """Starts a server from `TieredServer`'s keyword arguments, on the folder `data` if that is given."""
    with ExitStack() as running:

        def start_one(data=None, **settings):
            server = TieredServer(tmp_path_factory.mktemp("server"), **settings)
            server.data_dir = data or server.data_dir
            return running.enter_context(server)

        yield start_one


@pytest.fixture
def server(start):
    """A server of the test's own, with the bucket `data`."""
    server = start()
    server.new_bucket()
    return server
