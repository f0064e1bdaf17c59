from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from functools import partial

import pytest

from wire.digests import etag
from wire.expect import refused, status_of
from wire.objects import Upload, keys, noise, read

OLD = b"old"
SAME, OTHER = etag(OLD), etag(b"other")
# The object's own date, which is only known once it is stored.
WRITTEN = object()
EARLIER = datetime.now(UTC) - timedelta(days=1)
READ_CONDITIONS = [
    ({"IfMatch": SAME}, 200),
    ({"IfMatch": SAME.strip('"')}, 200),
    ({"IfMatch": "*"}, 200),
    ({"IfMatch": f"{OTHER}, {SAME}"}, 200),
    ({"IfMatch": OTHER}, 412),
    ({"IfNoneMatch": OTHER}, 200),
    ({"IfNoneMatch": SAME}, 304),
    ({"IfNoneMatch": "*"}, 304),
    ({"IfModifiedSince": EARLIER}, 200),
    ({"IfModifiedSince": WRITTEN}, 304),
    ({"IfUnmodifiedSince": WRITTEN}, 200),
    ({"IfUnmodifiedSince": EARLIER}, 412),
    ({"IfMatch": SAME, "IfUnmodifiedSince": EARLIER}, 200),
    ({"IfNoneMatch": SAME, "IfModifiedSince": EARLIER}, 304),
]


@pytest.fixture
def stored(s3, bucket):
    s3.put_object(Bucket=bucket, Key="key", Body=OLD)
    return {"Bucket": bucket, "Key": "key"}


@pytest.fixture(params=["put", "multipart", "copy"])
def prepare_write(request, s3, bucket):
    """Gives a call that publishes `body` at `key`, and takes the conditions."""

    def prepare(key, body):
        if request.param == "put":
            return partial(s3.put_object, Bucket=bucket, Key=key, Body=body)
        if request.param == "copy":
            source = "source/" + etag(body).strip('"')
            s3.put_object(Bucket=bucket, Key=source, Body=body)
            return partial(s3.copy_object, Bucket=bucket, Key=key, CopySource=f"{bucket}/{source}")
        upload = Upload(s3, bucket, key)
        upload.add(body)
        return upload.complete

    return prepare


@pytest.mark.parametrize(("conditions", "status"), READ_CONDITIONS)
def test_conditions_on_reads_and_on_copy_sources(s3, bucket, stored, conditions, status):
    written = s3.head_object(**stored)["LastModified"]
    conditions = {name: written if value is WRITTEN else value for name, value in conditions.items()}
    assert status_of(s3.get_object, **stored, **conditions) == status
    assert status_of(s3.head_object, **stored, **conditions) == status

    on_source = {f"CopySource{name}": value for name, value in conditions.items()}
    copied = 200 if status == 200 else 412
    assert status_of(s3.copy_object, Bucket=bucket, Key="copy", CopySource=stored, **on_source) == copied
    assert status_of(Upload(s3, bucket, "parts").add_copy, source=stored, **on_source) == copied
    assert ("copy" in keys(s3, bucket)) == (status == 200)


def test_not_modified_carries_the_validators(raw, bucket, stored):
    reply = raw.call("GET", f"/{bucket}/key", {"if-none-match": SAME})
    assert (reply.status, reply.headers["etag"]) == (304, SAME)
    assert reply.headers["last-modified"]


def test_if_none_match_only_creates(s3, bucket, stored, prepare_write):
    with refused(412, "PreconditionFailed"):
        prepare_write("key", b"new")(IfNoneMatch="*")
    prepare_write("free", b"new")(IfNoneMatch="*")
    assert (read(s3, bucket, "key"), read(s3, bucket, "free")) == (OLD, b"new")


def test_if_match_only_replaces_what_it_names(s3, bucket, stored, prepare_write):
    with refused(404, "NoSuchKey"):
        prepare_write("missing", b"new")(IfMatch=SAME)
    write = prepare_write("key", b"new")
    with refused(412, "PreconditionFailed"):
        write(IfMatch=OTHER)
    assert read(s3, bucket, "key") == OLD
    write(IfMatch=SAME)
    assert read(s3, bucket, "key") == b"new"


def test_a_delete_marker_counts_as_no_object(s3, versioned, stored, prepare_write):
    s3.delete_object(**stored)
    with refused(404, "NoSuchKey"):
        prepare_write("key", b"new")(IfMatch=SAME)
    prepare_write("key", b"new")(IfNoneMatch="*")
    assert read(s3, versioned, "key") == b"new"


@pytest.mark.parametrize("size", [100, 300_000])
@pytest.mark.parametrize(("key", "condition"), [("free", {"IfNoneMatch": "*"}), ("key", {"IfMatch": SAME})])
def test_racing_conditional_writes_have_one_winner(s3, bucket, stored, prepare_write, key, condition, size):
    bodies = [noise(size, seed) for seed in range(8)]
    writes = [prepare_write(key, body) for body in bodies]
    with ThreadPoolExecutor(len(writes)) as pool:
        statuses = list(pool.map(lambda write: status_of(write, **condition), writes))
    assert [status for status in statuses if status not in (409, 412)] == [200]
    assert read(s3, bucket, key) == bodies[statuses.index(200)]


def test_the_condition_is_tested_when_the_object_is_published(s3, raw, bucket):
    slow = raw.signed(
        "PUT", f"/{bucket}/key", {"if-none-match": "*", "expect": "100-continue"}, noise(300_000)
    )
    with raw.connect() as connection:
        connection.write(slow.head())
        assert connection.next_status() == 100
        connection.write(slow.body[:-1])
        s3.put_object(Bucket=bucket, Key="key", Body=b"overtook")
        connection.write(slow.body[-1:])
        assert connection.response("PUT").status in (409, 412)
    assert read(s3, bucket, "key") == b"overtook"


@pytest.mark.parametrize("matching", [SAME, "*"])
def test_conditional_delete(s3, bucket, stored, matching):
    with refused(412, "PreconditionFailed"):
        s3.delete_object(**stored, IfMatch=OTHER)
    assert keys(s3, bucket) == ["key"]
    s3.delete_object(**stored, IfMatch=matching)
    assert keys(s3, bucket) == []


def test_delete_objects_tests_each_condition_apart(s3, bucket, stored):
    s3.put_object(Bucket=bucket, Key="changed", Body=b"changed")
    objects = [{"Key": key, "ETag": SAME} for key in ("key", "changed")]
    reply = s3.delete_objects(Bucket=bucket, Delete={"Objects": objects})
    assert [(each["Key"], each["Code"]) for each in reply["Errors"]] == [("changed", "PreconditionFailed")]
    assert keys(s3, bucket) == ["changed"]
