"""Hadoop's S3A file system, from the jars that Spark uses."""

from importlib.util import find_spec
from pathlib import Path

import pytest

from clients.driver import CommandError, java_command, running
from clients.samples import ESCAPED_KEYS, MIB, TREE, digest
from harness.tools import jars


@pytest.fixture(scope="module")
def hadoop(server):
    spark_jars = Path(find_spec("pyspark").origin).with_name("jars")
    class_path = [*spark_jars.glob("hadoop-client-*.jar"), *spark_jars.glob("commons-*.jar"), *jars("spark")]
    with running(java_command("HadoopShell.java", class_path), server.client_env()) as driver:
        yield driver


def test_put_list_get_rename_and_remove(hadoop, bucket, stored, local_tree, tmp_path):
    root = f"s3a://{bucket}"
    hadoop("-put", local_tree / "tree", f"{root}/")
    assert [key for key in stored.listing() if not key.endswith("/")] == TREE
    listing = hadoop("-ls", "-C", f"{root}/tree")
    assert listing == [f"{root}/tree/{name}" for name in ["a.txt", "b.txt", "sub", "z.txt"]]

    hadoop("-get", f"{root}/tree", tmp_path)
    assert [(tmp_path / name).read_text() for name in TREE] == TREE

    hadoop("-mv", f"{root}/tree/sub", f"{root}/moved")
    assert stored.read("moved/deep/d.txt") == b"tree/sub/deep/d.txt"
    with pytest.raises(CommandError, match="No such file or directory"):
        hadoop("-ls", f"{root}/tree/sub")

    hadoop("-rm", "-r", f"{root}/tree", f"{root}/moved")
    assert stored.listing() == []


def test_mkdir_stores_an_empty_marker(hadoop, bucket, stored):
    hadoop("-mkdir", "-p", f"s3a://{bucket}/e/sub")
    assert stored.listing() == ["e/sub/"]
    assert stored.read("e/sub/") == b""
    assert hadoop("-stat", "%F", f"s3a://{bucket}/e/sub") == ["directory"]


def test_multipart_round_trip_and_positioned_read(hadoop, bucket, stored, large, tmp_path):
    url = f"s3a://{bucket}/large"
    hadoop("-put", "-d", large.path, url)
    assert stored.parts("large") > 1
    assert stored.digest("large") == large.digest

    hadoop("-get", url, tmp_path / "back")
    assert digest((tmp_path / "back").read_bytes()) == large.digest
    assert hadoop("read", url, 64 * MIB - 5, 10) == [large.slice(64 * MIB - 5, 10).hex()]


def test_awkward_keys(hadoop, bucket, stored):
    stored.put_named(ESCAPED_KEYS)
    listing = hadoop("-ls", "-C", "-R", f"s3a://{bucket}/")
    assert listing == [f"s3a://{bucket}/{name}" for name in ["a%20b", "dt=1", "dt=1/a+b c:@.txt"]]
    for key in ESCAPED_KEYS:
        assert hadoop("read", f"s3a://{bucket}/{key}", 0, len(key)) == [key.encode().hex()]
    hadoop("-mv", f"s3a://{bucket}/dt=1", f"s3a://{bucket}/dt=2")
    assert stored.listing() == ["a%20b", "dt=2/a+b c:@.txt"]
    assert stored.read("dt=2/a+b c:@.txt") == b"dt=1/a+b c:@.txt"
