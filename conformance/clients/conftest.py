import os
import subprocess
import time

import pytest

from clients.samples import MIB, TREE, Sample, Witness
from harness.tools import program


@pytest.fixture(scope="session")
def small(tmp_path_factory):
    return Sample.write(tmp_path_factory.mktemp("samples") / "small.bin", 70_001)


@pytest.fixture(scope="session")
def large(tmp_path_factory):
    """Just over 64 MiB, the default part size of Hadoop, which has the largest."""
    return Sample.write(tmp_path_factory.mktemp("samples") / "large.bin", 65 * MIB + 1)


@pytest.fixture
def stored(s3, bucket):
    return Witness(s3, bucket)


@pytest.fixture
def local_tree(tmp_path):
    """A folder with the files of TREE, each holding its own name."""
    for name in TREE:
        file = tmp_path / "source" / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(name)
        # S3 lists whole seconds, so a file made in the second of its upload would look newer.
        os.utime(file, (time.time() - 60,) * 2)
    return tmp_path / "source"


@pytest.fixture
def command_line(server):
    """Makes a function that runs a client program and returns its standard output."""

    def for_program(name, **env):
        def run(*args, stdin=b""):
            result = subprocess.run(
                [program(name), *map(str, args)],
                env=server.client_env() | env,
                input=stdin,
                capture_output=True,
            )
            assert result.returncode == 0, (result.stderr + result.stdout[-2000:]).decode(errors="replace")
            return result.stdout

        return run

    return for_program
