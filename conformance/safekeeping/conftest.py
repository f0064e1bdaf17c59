import pytest

from tiers.server import TieredServer


@pytest.fixture
def start(new_server):
    """Starts a server from `TieredServer`'s keyword arguments, on the folder `data` if that is given."""

    def on_folder(root, data, **settings):
        server = TieredServer(root, **settings)
        server.data_dir = data or server.data_dir
        return server

    return lambda data=None, **settings: new_server(on_folder, data=data, **settings)


@pytest.fixture
def server(start):
    """A server of the test's own, with the bucket `data`."""
    server = start()
    server.new_bucket()
    return server
