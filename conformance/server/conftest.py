import subprocess
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from harness.environment import isolated_environment
from harness.tools import nunatak_binary
from harness.waiting import wait_until
from wire.client import RawClient


@pytest.fixture
def run(tmp_path):
    """Runs `nunatak ARGS` to its end in `tmp_path`, with no settings but those given."""

    def run(*arguments, env=None):
        return subprocess.run(
            [nunatak_binary(), *arguments],
            env=isolated_environment() | (env or {}),
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=30,
        )

    return run


@pytest.fixture
def serve(tmp_path):
    """Starts `nunatak serve ARGS` in `tmp_path`, with no settings but those given, and waits for `port`."""

    def serve(port, *arguments, env=None, under=()):
        out, err = tmp_path / f"{port}.out", tmp_path / f"{port}.err"
        with out.open("w") as stdout, err.open("w") as stderr:
            process = subprocess.Popen(
                [*under, nunatak_binary(), "serve", *arguments],
                env=isolated_environment() | (env or {}),
                cwd=tmp_path,
                stdout=stdout,
                stderr=stderr,
            )
        running.enter_context(process)
        running.callback(process.kill)

        def healthy():
            assert process.poll() is None, err.read_text()
            try:
                return RawClient(port, "", "").call_anonymously("GET", "/_nunatak/health").status == 200
            except ConnectionError:
                return False

        def stop():
            process.terminate()
            assert process.wait(30) == 0, err.read_text()
            return SimpleNamespace(stdout=out.read_text(), stderr=err.read_text())

        wait_until(healthy, "the server", timeout=60)
        return SimpleNamespace(stop=stop)

    with ExitStack() as running:
        yield serve
