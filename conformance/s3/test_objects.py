import io
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from wire.digests import etag
from wire.expect import refused, status_of
from wire.objects import MIB, keys, noise, read

INLINE_LIMIT = 128 * 1024
AWKWARD_KEYS = [
    "dt=1/a+b c:@.txt",
    "a%20b",
    "a b",
    "a//b",
    "../x",
    "./x",
    "/leading",
    "a",
    "a/",
    "a/b",
    "what?#&=;",
    "back\\slash",
    "<tag>&'\"",
    "tab\tand\nnewline",
    "caf\u00e9",
    "cafe\u0301",
    "\U0001f3d4",
]
STORED_HEADERS = {
    "cache-control": "max-age=60",
    "content-disposition": 'attachment; filename="a b.csv"',
    "content-encoding": "gzip",
    "content-language": "kl",
    "content-type": "text/csv; charset=utf-8",
    "expires": "Tue, 01 Jan 2047 00:00:00 GMT",
    "x-amz-meta-mtime": "1700000000.5",
    "x-amz-meta-empty": "",
    "x-amz-website-redirect-location": "/elsewhere",
}


@pytest.mark.parametrize("size", [0, 1, INLINE_LIMIT - 1, INLINE_LIMIT, INLINE_LIMIT + 1, 3 * MIB + 7])
def test_a_body_round_trips(s3, bucket, size):
    body = noise(size)
    assert s3.put_object(Bucket=bucket, Key="key", Body=body)["ETag"] == etag(body)
    head = s3.head_object(Bucket=bucket, Key="key")
    assert (head["ContentLength"], head["ETag"], head["AcceptRanges"]) == (size, etag(body), "bytes")
    assert abs(head["LastModified"] - datetime.now(UTC)) < timedelta(minutes=1)
    assert read(s3, bucket, "key") == body


def test_awkward_keys_are_decoded_exactly_once(s3, bucket):
    for key in AWKWARD_KEYS:
        s3.put_object(Bucket=bucket, Key=key, Body=key.encode())
    assert keys(s3, bucket) == sorted(AWKWARD_KEYS, key=str.encode)
    for key in AWKWARD_KEYS:
        assert read(s3, bucket, key) == key.encode()
        s3.copy_object(Bucket=bucket, Key="copy", CopySource={"Bucket": bucket, "Key": key})
        assert read(s3, bucket, "copy") == key.encode()
    s3.delete_objects(Bucket=bucket, Delete={"Objects": [{"Key": key} for key in AWKWARD_KEYS]})
    assert keys(s3, bucket) == ["copy"]


@pytest.mark.parametrize("method", ["GET", "HEAD"])
def test_headers_are_stored_with_the_object(raw, bucket, method):
    assert raw.call("PUT", f"/{bucket}/key", STORED_HEADERS, b"x").status == 200
    reply = raw.call(method, f"/{bucket}/key")
    assert {name: reply.headers[name] for name in STORED_HEADERS} == STORED_HEADERS


def test_an_overwrite_replaces_body_and_metadata(s3, bucket):
    s3.put_object(Bucket=bucket, Key="key", Body=noise(MIB), Metadata={"old": "1"}, ContentType="text/plain")
    s3.put_object(Bucket=bucket, Key="key", Body=b"new", Metadata={"Mixed-Case": "Value"})
    reply = s3.get_object(Bucket=bucket, Key="key")
    assert (reply["Body"].read(), reply["Metadata"]) == (b"new", {"mixed-case": "Value"})
    assert reply["ContentType"] in ("binary/octet-stream", "application/octet-stream")


def test_a_read_can_override_response_headers(s3, bucket):
    s3.put_object(Bucket=bucket, Key="key", Body=b"x", ContentType="text/plain")
    wanted = {
        "CacheControl": "no-store",
        "ContentDisposition": 'inline; filename="x y.bin"',
        "ContentEncoding": "identity",
        "ContentLanguage": "da",
        "ContentType": "image/png",
    }
    overrides = {f"Response{name}": value for name, value in wanted.items()}
    reply = s3.get_object(
        Bucket=bucket, Key="key", ResponseExpires=datetime(2047, 1, 1, tzinfo=UTC), **overrides
    )
    assert {name: reply[name] for name in wanted} == wanted
    assert reply["ExpiresString"] == "Tue, 01 Jan 2047 00:00:00 GMT"
    assert s3.head_object(Bucket=bucket, Key="key")["ContentType"] == "text/plain"


def test_an_unknown_storage_class_is_refused(s3, bucket):
    with refused(400, "InvalidStorageClass"):
        s3.put_object(Bucket=bucket, Key="key", Body=b"x", StorageClass="PERMAFROST")


def test_deleting_is_idempotent(s3, bucket):
    s3.put_object(Bucket=bucket, Key="key", Body=b"x")
    assert [status_of(s3.delete_object, Bucket=bucket, Key="key") for _ in range(2)] == [204, 204]
    assert status_of(s3.head_object, Bucket=bucket, Key="key") == 404
    with refused(404, "NoSuchKey"):
        read(s3, bucket, "key")


@pytest.mark.parametrize(("quiet", "reported"), [(False, ["a", "missing"]), (True, [])])
def test_delete_objects(s3, bucket, quiet, reported):
    for key in "ab":
        s3.put_object(Bucket=bucket, Key=key, Body=b"x")
    reply = s3.delete_objects(
        Bucket=bucket, Delete={"Objects": [{"Key": "a"}, {"Key": "missing"}], "Quiet": quiet}
    )
    assert sorted(each["Key"] for each in reply.get("Deleted", [])) == reported
    assert "Errors" not in reply
    assert keys(s3, bucket) == ["b"]


def test_readers_see_one_whole_version_while_a_key_is_overwritten(raw, bucket):
    bodies = {etag(body): body for body in (noise(100), noise(300_000), noise(300_000, seed=1))}
    path = f"/{bucket}/key"

    def write_then_read(body):
        assert raw.call("PUT", path, body=body).status == 200
        return raw.call("GET", path)

    with ThreadPoolExecutor(6) as pool:
        for reply in pool.map(write_then_read, list(bodies.values()) * 12):
            assert reply.body == bodies[reply.headers["etag"]]


@pytest.mark.parametrize("body", [b"", b"x"])
def test_every_expect_gets_its_100_continue(raw, bucket, body):
    request = raw.signed("PUT", f"/{bucket}/key", {"expect": "100-continue"}, body)
    with raw.connect() as connection:
        for _ in range(2):
            connection.write(request.head())
            assert connection.next_status() == 100
            connection.write(body)
            assert connection.response("PUT").status == 200


def test_an_empty_put_does_not_stall_the_next_on_its_connection(server, bucket):
    s3 = server.client("s3", max_pool_connections=1, read_timeout=10)
    s3.meta.events.register("before-call.s3.PutObject", lambda params, **_: _expect_continue(params))
    for body in (b"", b"x"):
        reply = s3.put_object(Bucket=bucket, Key="key", Body=io.BytesIO(body))
        assert (reply["ETag"], reply["ResponseMetadata"]["RetryAttempts"]) == (etag(body), 0)


def _expect_continue(params):
    params["headers"]["Expect"] = "100-continue"
