"""The conformance tests themselves, through a proxy over three nodes."""

import subprocess
import sys

import pytest

from harness.tools import REPOSITORY
from wire.objects import MIB, noise, read

QUICK = ["s3/test_conditions.py", "clients/test_s5cmd.py", "tables/test_rest_namespaces.py"]
THOROUGH = ["s3", "clients", "access", "tables", "catalog", "java"]


def test_one_connection_reaches_every_node(cluster):
    s3, body = cluster.front.client("s3"), noise(MIB)
    s3.create_bucket(Bucket="rotation")
    before = cluster.proxy.requests.copy()
    s3.put_object(Bucket="rotation", Key="key", Body=body)
    assert [read(s3, "rotation", "key") for _ in range(2)] == [body, body]
    assert cluster.proxy.requests - before == {node.port: 1 for node in cluster.nodes}


@pytest.mark.parametrize(
    "paths",
    [
        pytest.param(QUICK, id="quick"),
        *(
            pytest.param([path], id=path, marks=[pytest.mark.long, pytest.mark.timeout(3600)])
            for path in THOROUGH
        ),
    ],
)
def test_the_suite_passes_on_three_nodes(tmp_path, paths):
    command = [sys.executable, "-m", "pytest", "--quiet", "--cluster=3", f"--basetemp={tmp_path / 'suite'}"]
    command += ["-p", "no:cacheprovider", *(f"conformance/{path}" for path in paths)]
    result = subprocess.run(command, cwd=REPOSITORY, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-8000:] + result.stderr
