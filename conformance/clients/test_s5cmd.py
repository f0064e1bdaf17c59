import json

import pytest
import requests

from clients.samples import AWKWARD_KEYS, ESCAPED_KEYS, TREE, digest


@pytest.fixture
def s5cmd(command_line, server):
    return command_line("s5cmd", S3_ENDPOINT_URL=server.url)


def listed(s5cmd, url):
    return sorted(json.loads(line)["key"] for line in s5cmd("--json", "ls", url).splitlines())


def test_sync_list_download_and_remove(s5cmd, bucket, stored, local_tree, tmp_path):
    s5cmd("sync", f"{local_tree}/", f"s3://{bucket}/")
    assert stored.listing() == TREE
    assert s5cmd("sync", f"{local_tree}/", f"s3://{bucket}/") == b"", "nothing changed, so nothing is sent"

    folder = f"s3://{bucket}/tree/"
    assert listed(s5cmd, folder) == [folder + name for name in ["a.txt", "b.txt", "sub/", "z.txt"]]

    s5cmd("cp", f"s3://{bucket}/*", f"{tmp_path}/back/")
    assert [(tmp_path / "back" / name).read_text() for name in TREE] == TREE

    s5cmd("rm", f"{folder}sub/*")
    assert stored.listing() == ["tree/a.txt", "tree/b.txt", "tree/z.txt"]


def test_multipart_upload_move_and_ranged_download(s5cmd, bucket, stored, large, tmp_path):
    s5cmd("cp", large.path, f"s3://{bucket}/large")
    assert stored.parts("large") > 1

    s5cmd("mv", f"s3://{bucket}/large", f"s3://{bucket}/moved")
    assert stored.listing() == ["moved"]
    assert stored.digest("moved") == large.digest

    s5cmd("cp", f"s3://{bucket}/moved", tmp_path / "back")
    assert digest((tmp_path / "back").read_bytes()) == large.digest


def test_empty_round_trip(s5cmd, bucket, stored, tmp_path):
    """s5cmd asks for a range even of an empty object, and takes 416 for the end."""
    s5cmd("pipe", f"s3://{bucket}/empty")
    assert stored.read("empty") == b""
    s5cmd("cp", f"s3://{bucket}/empty", tmp_path / "back")
    assert (tmp_path / "back").read_bytes() == b""


def test_presigned_url(s5cmd, bucket, stored):
    stored.put_named(ESCAPED_KEYS)
    for key in ESCAPED_KEYS:
        assert requests.get(s5cmd("presign", f"s3://{bucket}/{key}").decode().strip()).text == key


def test_awkward_keys(s5cmd, bucket, stored):
    urls = {key: f"s3://{bucket}/{key}" for key in sorted(AWKWARD_KEYS)}
    for key, url in urls.items():
        s5cmd("pipe", url, stdin=key.encode())
    assert stored.listing() == list(urls)
    assert listed(s5cmd, f"s3://{bucket}/*") == list(urls.values())
    for key, url in urls.items():
        assert s5cmd("cat", url) == key.encode()
    s5cmd("rm", f"s3://{bucket}/*")
    assert stored.listing() == []
