import json

import pytest
import requests

from clients.samples import ESCAPED_KEYS, MIB, NESTED_KEYS, TREE, digest
from harness.environment import REGION


@pytest.fixture
def mc(command_line, server, tmp_path):
    return command_line(
        "mc",
        MC_HOST_lake=server.url.replace("://", f"://{server.access_key}:{server.secret_key}@"),
        MC_REGION=REGION,
        MC_CONFIG_DIR=str(tmp_path / "mc"),
        MC_QUIET="true",
        MC_UPDATE="off",
    )


def listed(mc, *args):
    return sorted(json.loads(line)["key"] for line in mc("--json", "ls", *args).splitlines())


def test_mirror_list_download_and_remove(mc, bucket, stored, local_tree, tmp_path):
    mc("mirror", local_tree, f"lake/{bucket}")
    assert stored.listing() == TREE
    assert listed(mc, f"lake/{bucket}/tree/") == ["a.txt", "b.txt", "sub/", "z.txt"]

    mc("mirror", f"lake/{bucket}", tmp_path / "back")
    assert [(tmp_path / "back" / name).read_text() for name in TREE] == TREE

    mc("rm", "--recursive", "--force", f"lake/{bucket}/tree/sub/")
    assert stored.listing() == ["tree/a.txt", "tree/b.txt", "tree/z.txt"]


def test_multipart_upload_move_and_range(mc, bucket, stored, large):
    mc("cp", large.path, f"lake/{bucket}/large")
    assert stored.parts("large") > 1

    mc("mv", f"lake/{bucket}/large", f"lake/{bucket}/moved")
    assert stored.listing() == ["moved"]
    assert stored.digest("moved") == large.digest
    assert digest(mc("cat", f"lake/{bucket}/moved")) == large.digest
    assert mc("cat", "--tail", 10, f"lake/{bucket}/moved") == large.slice(65 * MIB - 9, 10)


def test_share_download(mc, bucket, stored):
    stored.put_named(ESCAPED_KEYS)
    for key in ESCAPED_KEYS:
        url = json.loads(mc("--json", "share", "download", f"lake/{bucket}/{key}"))["share"]
        assert requests.get(url).text == key


def test_share_upload_is_a_signed_form(mc, bucket, stored, small):
    curl, url, *options = json.loads(mc("--json", "share", "upload", f"lake/{bucket}/posted"))[
        "share"
    ].split()
    assert curl == "curl"
    form = dict(option.split("=", 1) for option in options if option != "-F")
    del form["file"]
    requests.post(url, data=form, files={"file": small.path.read_bytes()}).raise_for_status()
    assert stored.digest("posted") == small.digest


def test_awkward_keys(mc, bucket, stored, tmp_path):
    keys = sorted(ESCAPED_KEYS + NESTED_KEYS)
    for key in keys:
        (tmp_path / "content").write_text(key)
        mc("cp", tmp_path / "content", f"lake/{bucket}/{key}")
    assert stored.listing() == keys
    assert listed(mc, "--recursive", f"lake/{bucket}") == keys
    for key in keys:
        assert mc("cat", f"lake/{bucket}/{key}") == key.encode()
    mc("rm", "--recursive", "--force", f"lake/{bucket}")
    assert stored.listing() == []
