import pytest

from harness.server import Server
from plugins.api import PluginApi


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """A registry belongs to the whole server, so each file has its own."""
    with Server(tmp_path_factory.mktemp("server")) as own:
        yield own


@pytest.fixture(scope="module")
def api(server):
    return PluginApi(server)
