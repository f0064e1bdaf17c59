import json
import os

import pytest
import requests

from clients.samples import ESCAPED_KEYS, MIB, NESTED_KEYS, TREE, digest
from harness.environment import REGION


@pytest.fixture
def rclone(command_line, server):
    """With the provider AWS, rclone refuses to upload over plain HTTP."""
    return command_line(
        "rclone",
        RCLONE_CONFIG=os.devnull,
        RCLONE_CONFIG_LAKE_TYPE="s3",
        RCLONE_CONFIG_LAKE_PROVIDER="Other",
        RCLONE_CONFIG_LAKE_ENDPOINT=server.url,
        RCLONE_CONFIG_LAKE_REGION=REGION,
        RCLONE_CONFIG_LAKE_ACCESS_KEY_ID=server.access_key,
        RCLONE_CONFIG_LAKE_SECRET_ACCESS_KEY=server.secret_key,
    )


def test_sync_check_list_and_delete(rclone, bucket, stored, local_tree, tmp_path):
    stored.put_named(["stale"])
    rclone("sync", local_tree, f"lake:{bucket}")
    assert stored.listing() == TREE
    rclone("check", local_tree, f"lake:{bucket}")
    assert sorted(rclone("lsf", f"lake:{bucket}/tree").decode().split()) == [
        "a.txt",
        "b.txt",
        "sub/",
        "z.txt",
    ]

    rclone("copy", f"lake:{bucket}", tmp_path / "back")
    assert [(tmp_path / "back" / name).read_text() for name in TREE] == TREE

    rclone("delete", f"lake:{bucket}/tree/sub")
    assert stored.listing() == ["tree/a.txt", "tree/b.txt", "tree/z.txt"]


def test_multipart_upload_move_and_range(rclone, bucket, stored, large):
    # A file is split only from 200 MiB, and a stream always.
    rclone("rcat", f"lake:{bucket}/large", stdin=large.path.read_bytes())
    assert stored.parts("large") > 1

    rclone("moveto", f"lake:{bucket}/large", f"lake:{bucket}/moved")
    assert stored.listing() == ["moved"]
    assert stored.digest("moved") == large.digest
    assert digest(rclone("cat", f"lake:{bucket}/moved")) == large.digest

    offset = 5 * MIB - 5
    assert rclone("cat", f"lake:{bucket}/moved", "--offset", offset, "--count", 10) == large.slice(offset, 10)


def test_touch_copies_an_object_onto_itself(rclone, bucket, stored, small):
    rclone("copyto", small.path, f"lake:{bucket}/small")
    rclone("touch", f"lake:{bucket}/small", "--timestamp", "2020-02-03T04:05:06")
    assert stored.head("small")["Metadata"]["mtime"] == "1580702706"
    assert stored.digest("small") == small.digest


def test_link(rclone, bucket, stored):
    stored.put_named(ESCAPED_KEYS)
    for key in ESCAPED_KEYS:
        assert requests.get(rclone("link", f"lake:{bucket}/{key}").decode().strip()).text == key


def test_awkward_keys(rclone, bucket, stored, tmp_path):
    keys = sorted(ESCAPED_KEYS + NESTED_KEYS)
    for key in reversed(keys):
        (tmp_path / "content").write_text(key)
        rclone("copyto", "--no-check-dest", tmp_path / "content", f"lake:{bucket}/{key}")
    assert stored.listing() == keys

    listing = json.loads(rclone("lsjson", "--recursive", "--files-only", f"lake:{bucket}"))
    assert sorted(entry["Path"] for entry in listing) == keys
    for key in keys:
        assert rclone("cat", f"lake:{bucket}/{key}") == key.encode()
    rclone("delete", f"lake:{bucket}")
    assert stored.listing() == []
