"""The AWS SDKs for Java, Go and JavaScript, each behind a program that takes the same commands."""

import pytest
import requests

from clients.driver import SOURCES, CommandError, java_command, running
from clients.samples import AWKWARD_KEYS, MIB, TREE, Witness, digest
from harness.tools import TOOLS, jars, program


def start_sdk(language, server):
    env = server.client_env()
    if language == "java":
        return running(java_command("SdkClient.java", jars("sdk")), env)
    if language == "go":
        return running([program("go-sdk-client")], env)
    env["NODE_PATH"] = str(TOOLS / "js/node_modules")
    if server.ca_file:
        env["NODE_EXTRA_CA_CERTS"] = str(server.ca_file)
    return running([program("node"), SOURCES / "js/client.cjs"], env)


@pytest.fixture(scope="module", params=["java", "go", "javascript"])
def sdk(request, server):
    with start_sdk(request.param, server) as driver:
        yield driver


@pytest.fixture
def download(tmp_path):
    def get(sdk, bucket, key, *byte_range):
        sdk("get", bucket, key, tmp_path / "download", *byte_range)
        return (tmp_path / "download").read_bytes()

    return get


def test_small_round_trip(sdk, bucket, stored, small, download):
    sdk("put", bucket, "small", small.path)
    assert stored.digest("small") == small.digest
    assert "ContentEncoding" not in stored.head("small")
    assert digest(download(sdk, bucket, "small")) == small.digest


def test_empty_round_trip(sdk, bucket, stored, tmp_path, download):
    (tmp_path / "empty").touch()
    sdk("put", bucket, "empty", tmp_path / "empty")
    assert stored.read("empty") == b""
    assert download(sdk, bucket, "empty") == b""


def test_multipart_round_trip_and_ranges(sdk, bucket, stored, large, download):
    sdk("upload", bucket, "large", large.path)
    assert stored.parts("large") > 1
    assert stored.digest("large") == large.digest
    assert digest(download(sdk, bucket, "large")) == large.digest

    seam = 40 * MIB  # between two parts, whether they have 5 or 8 MiB
    assert download(sdk, bucket, "large", f"bytes={seam - 50}-{seam + 49}") == large.slice(seam - 50, 100)
    assert download(sdk, bucket, "large", "bytes=-10") == large.slice(large.path.stat().st_size - 10, 10)


def test_range_of_an_object_with_a_checksum(sdk, bucket, small, download):
    sdk("put", bucket, "small", small.path)
    assert download(sdk, bucket, "small", "bytes=100-199") == small.slice(100, 100)


def test_listing_in_pages(sdk, bucket, stored):
    stored.put_named([*TREE, "other"])
    assert sdk("list", bucket, "tree/") == TREE
    assert sorted(sdk("list", bucket, "tree/", "/")) == [
        "tree/a.txt",
        "tree/b.txt",
        "tree/sub/",
        "tree/z.txt",
    ]


def test_copy_and_delete(sdk, bucket, stored, small, download):
    sdk("put", bucket, "source", small.path)
    sdk("copy", bucket, "source", "target")
    sdk("delete", bucket, "source")
    assert stored.listing() == ["target"]
    assert digest(download(sdk, bucket, "target")) == small.digest
    with pytest.raises(CommandError, match="NoSuchKey"):
        download(sdk, bucket, "source")


@pytest.mark.parametrize("key", ["plain", "dt=1/a+b c:@.txt", "a%20b"])
def test_presigned_urls(sdk, bucket, stored, small, key):
    [url] = sdk("presign-put", bucket, key, small.path)
    requests.put(url, data=small.path.read_bytes()).raise_for_status()
    assert stored.digest(key) == small.digest
    [url] = sdk("presign-get", bucket, key)
    assert digest(requests.get(url).content) == small.digest


def test_awkward_keys(sdk, bucket, stored, tmp_path, download):
    for key in AWKWARD_KEYS:
        (tmp_path / "content").write_text(key)
        sdk("put", bucket, key, tmp_path / "content")
    assert stored.listing() == sorted(AWKWARD_KEYS)
    assert sdk("list", bucket, "") == sorted(AWKWARD_KEYS)
    for key in AWKWARD_KEYS:
        assert download(sdk, bucket, key) == key.encode()
        sdk("copy", bucket, key, "copy")
        assert stored.read("copy") == key.encode()
    assert sorted(sdk("delete-many", bucket, *AWKWARD_KEYS)) == sorted(AWKWARD_KEYS)
    assert stored.listing() == ["copy"]


@pytest.mark.parametrize("language", ["go", "javascript"])
def test_round_trips_over_tls(language, new_server, small, large, download):
    """Over TLS the Go SDK moves to unsigned bodies with trailing checksums."""
    server = new_server(tls=True)
    stored = Witness(server.client("s3"), "secure")
    stored.s3.create_bucket(Bucket="secure")
    with start_sdk(language, server) as sdk:
        for command, sample in [("put", small), ("upload", large)]:
            sdk(command, "secure", "object", sample.path)
            assert stored.digest("object") == sample.digest
            assert digest(download(sdk, "secure", "object")) == sample.digest
