import pytest

from harness.server import Server


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """One for each file, since these tests count what a server has seen. It audits to `audit.jsonl`."""
    root = tmp_path_factory.mktemp("server")
    config = f'[maintenance]\nquiet = "1h"\n[audit]\nfile = "{root}/audit.jsonl"'
    with Server(root, config=config, env={"NUNATAK_LOG": "info,nunatak=debug"}) as own:
        yield own


@pytest.fixture(scope="module")
def s3(server):
    return server.client("s3")
