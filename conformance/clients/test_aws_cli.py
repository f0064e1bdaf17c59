import pytest
import requests

from clients.samples import AWKWARD_KEYS, ESCAPED_KEYS, MIB, TREE, digest


@pytest.fixture
def aws(command_line):
    return command_line("aws")


def test_sync_up_list_down_and_remove(aws, bucket, stored, local_tree, tmp_path):
    aws("s3", "sync", local_tree, f"s3://{bucket}")
    assert stored.listing() == TREE
    assert aws("s3", "sync", local_tree, f"s3://{bucket}") == b"", "nothing changed, so nothing is sent"

    listing = aws("s3", "ls", f"s3://{bucket}/tree/", "--page-size", 2).decode()
    assert sorted(line.split()[-1] for line in listing.splitlines()) == ["a.txt", "b.txt", "sub/", "z.txt"]

    aws("s3", "sync", f"s3://{bucket}", tmp_path / "back")
    assert [(tmp_path / "back" / name).read_text() for name in TREE] == TREE

    aws("s3", "rm", "--recursive", f"s3://{bucket}/tree/sub/")
    assert stored.listing() == ["tree/a.txt", "tree/b.txt", "tree/z.txt"]


def test_multipart_upload_move_download_and_range(aws, bucket, stored, large, tmp_path):
    aws("s3", "cp", large.path, f"s3://{bucket}/large", "--metadata", "colour=blue")
    assert stored.parts("large") > 1
    assert stored.head("large")["Metadata"] == {"colour": "blue"}

    aws("s3", "mv", f"s3://{bucket}/large", f"s3://{bucket}/moved")
    assert stored.listing() == ["moved"]
    assert stored.digest("moved") == large.digest

    back = tmp_path / "back"
    aws("s3", "cp", f"s3://{bucket}/moved", back)
    assert digest(back.read_bytes()) == large.digest

    seam = 8 * MIB
    aws(
        "s3api",
        "get-object",
        "--bucket",
        bucket,
        "--key",
        "moved",
        f"--range=bytes={seam - 5}-{seam + 4}",
        back,
    )
    assert back.read_bytes() == large.slice(seam - 5, 10)


@pytest.mark.parametrize("key", ESCAPED_KEYS)
def test_presigned_url(aws, bucket, stored, key):
    stored.put_named([key])
    url = aws("s3", "presign", f"s3://{bucket}/{key}").decode().strip()
    assert requests.get(url).text == key


def test_awkward_keys(aws, bucket, stored):
    for key in AWKWARD_KEYS:
        aws("s3", "cp", "-", f"s3://{bucket}/{key}", stdin=key.encode())
    assert stored.listing() == sorted(AWKWARD_KEYS)
    for key in AWKWARD_KEYS:
        assert aws("s3", "cp", f"s3://{bucket}/{key}", "-") == key.encode()
    aws("s3", "rm", "--recursive", f"s3://{bucket}")
    assert stored.listing() == []
