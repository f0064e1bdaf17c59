"""To an S3 server that knows nothing of Nunatak's marks."""

import pytest

from harness.server import Server
from replication.bucket_pair import ON, Pair, remote, rule, tags
from tiers.proxy import Proxy
from wire.objects import MIN_PART, keys, noise, put_in_parts


@pytest.fixture(scope="module")
def _proxy(minio):
    with Proxy(minio.port) as running:
        yield running


@pytest.fixture(scope="module")
def sender(minio, _proxy, tmp_path_factory):
    config = remote("minio", _proxy.port, minio.access_key, minio.secret_key)
    with Server(tmp_path_factory.mktemp("sender"), config=config) as running:
        yield running


@pytest.fixture
def pair(sender, minio):
    return Pair.between(sender, minio.s3, "minio")


def test_content_metadata_tags_and_markers_arrive(pair):
    pair.configure()
    bodies = {"empty": b"", "dt=1/a+b c": b"small", "file": noise(300_000)}
    for key, body in bodies.items():
        pair.put(key, body, ContentType="text/csv", Metadata={"made-by": "test"}, Tagging="a%20b=c")
    put_in_parts(pair.near, pair.source, "parts", [noise(MIN_PART), b"tail"])
    assert pair.drained()["failures"] == []
    for key, body in (bodies | {"parts": noise(MIN_PART) + b"tail"}).items():
        far, near = (
            pair.far.head_object(Bucket=pair.target, Key=key),
            pair.near.head_object(Bucket=pair.source, Key=key),
        )
        assert pair.replica(key) == body
        assert all(far[name] == near[name] for name in ("ETag", "Metadata"))
    assert pair.far.head_object(Bucket=pair.target, Key="file")["ContentType"] == "text/csv"
    assert tags(pair.far, pair.target, "file") == {"a b": "c"}
    pair.tag("file", {"later": "yes"})
    pair.near.delete_object(Bucket=pair.source, Key="empty")
    assert pair.drained()["failures"] == []
    assert tags(pair.far, pair.target, "file") == {"later": "yes"} and len(pair.history("file")) == 1
    assert "empty" not in keys(pair.far, pair.target)


def test_versions_arrive_in_order_after_an_outage_and_a_kill(pair, proxy):
    pair.configure()
    proxy.go_down()
    bodies = [b"%d" % number for number in range(8)]
    for body in bodies:
        pair.put("key", body)
    pair.server.kill()
    pair.server.start()
    proxy.come_up()
    pair.drained()
    assert pair.history("key") == bodies


def test_the_newest_version_is_current_after_older_ones_are_filled_in(pair):
    pair.put("key", b"old")
    pair.configure().put("key", b"new")
    pair.drained()
    pair.configure(rule(pair.target, ExistingObjectReplication=ON)).drained()
    assert pair.history("key") == [b"new", b"old", b"new"]


def test_what_the_destination_cannot_keep_fails_until_the_rule_is_mended(pair):
    pair.configure().put("key", b"first", StorageClass="GLACIER_IR")
    pair.put("key", b"second")
    pair.put("../elsewhere")
    reasons = {each["key"]: each["reason"] for each in pair.drained()["failures"]}
    assert "InvalidStorageClass" in reasons["key"] and "only to a Nunatak" in reasons["../elsewhere"]
    pair.configure(rule(pair.target, to={"StorageClass": "STANDARD"}))
    pair.server.cli("replication", "retry", pair.source)
    assert [each["key"] for each in pair.drained()["failures"]] == ["../elsewhere"]
    assert pair.history("key") == [b"second", b"first", b"second"]


def test_a_destination_without_versions_holds_the_newest(pair, minio):
    pair.target = minio.new_bucket()
    first = pair.configure().put("key", b"first")
    pair.put("key", b"second", Tagging="of=second")
    pair.drained()
    pair.tag("key", {"of": "first"}, VersionId=first)
    pair.drained()
    assert (pair.replica("key"), tags(pair.far, pair.target, "key")) == (b"second", {"of": "second"})
