from dataclasses import replace
from datetime import UTC, datetime, timedelta
from hashlib import sha256

import pytest

from wire.client import target_of
from wire.digests import checksum
from wire.expect import refused
from wire.objects import keys, noise, put_in_parts, read
from wire.signing import UNSIGNED_PAYLOAD

MISMATCH = (403, "SignatureDoesNotMatch")
WEEK = 7 * 24 * 3600
both_forms = pytest.mark.parametrize("form", ["signed", "presigned"])
both_sizes = pytest.mark.parametrize("body", [noise(5), noise(200_000)], ids=["small", "large"])


def minutes_from_now(minutes):
    return datetime.now(UTC) + timedelta(minutes=minutes)


@both_forms
def test_a_signed_request_is_served(s3, raw, bucket, form):
    headers = {"x-amz-meta-note": "two  spaces"}
    assert raw.send(getattr(raw, form)("PUT", f"/{bucket}/a%20b%2Bc~", headers, b"x")).status == 200
    listing = raw.send(getattr(raw, form)("GET", f"/{bucket}?prefix=a%20b%2B&delimiter=&list-type=2"))
    assert listing.texts("Contents/Key") == ["a b+c~"]


def test_an_unsigned_payload_is_accepted(s3, raw, bucket):
    assert (
        raw.send(raw.signed("PUT", f"/{bucket}/key", body=b"x", payload_hash=UNSIGNED_PAYLOAD)).status == 200
    )
    assert read(s3, bucket, "key") == b"x"


@both_forms
@pytest.mark.parametrize(
    ("wrong", "error"),
    [({"secret_key": "wrong"}, MISMATCH), ({"access_key": "UNKNOWN"}, (403, "InvalidAccessKeyId"))],
)
def test_wrong_keys_store_nothing(s3, raw, bucket, form, wrong, error):
    assert raw.send(getattr(replace(raw, **wrong), form)("PUT", f"/{bucket}/key", body=b"x")).error == error
    assert keys(s3, bucket) == []


@both_forms
@pytest.mark.parametrize("changed", ["method", "path", "query", "header", "host"])
def test_a_request_changed_after_signing_is_refused(s3, raw, bucket, form, changed):
    request = getattr(raw, form)("PUT", f"/{bucket}/key?x-id=PutObject", {"x-amz-meta-a": "1"}, b"x")
    changes = {
        "method": {"method": "DELETE"},
        "path": {"target": request.target.replace("/key", "/other", 1)},
        "query": {"target": request.target + "&extra=1"},
        "header": {"headers": request.headers | {"x-amz-meta-a": "2"}},
        "host": {"headers": request.headers | {"host": f"localhost:{raw.port}"}},
    }
    assert raw.send(replace(request, **changes[changed])).error == MISMATCH
    assert keys(s3, bucket) == []


@both_forms
@pytest.mark.parametrize(
    ("name", "value"),
    [("x-amz-acl", "public-read"), ("x-amz-meta-a", "1"), ("x-amz-copy-source", "{bucket}/private")],
)
def test_an_unsigned_amz_header_is_refused(s3, raw, bucket, form, name, value):
    s3.put_object(Bucket=bucket, Key="private", Body=b"x")
    request = getattr(raw, form)("PUT", f"/{bucket}/key")
    request.headers[name] = value.format(bucket=bucket)
    assert raw.send(request).error == (403, "AccessDenied")
    assert keys(s3, bucket) == ["private"]


@both_sizes
@pytest.mark.parametrize(
    ("headers", "payload_hash", "code"),
    [
        ({}, sha256(b"other").hexdigest(), "XAmzContentSHA256Mismatch"),
        ({"content-md5": checksum("MD5", b"other")}, None, "BadDigest"),
        ({"content-md5": "c2hvcnQ="}, None, "InvalidDigest"),
    ],
    ids=["sha256", "md5", "malformed-md5"],
)
def test_a_wrong_digest_leaves_the_old_object(s3, raw, bucket, body, headers, payload_hash, code):
    s3.put_object(Bucket=bucket, Key="key", Body=b"old", ContentMD5=checksum("MD5", b"old"))
    assert raw.send(raw.signed("PUT", f"/{bucket}/key", headers, body, payload_hash=payload_hash)).error == (
        400,
        code,
    )
    assert read(s3, bucket, "key") == b"old"


def test_the_body_of_a_configuration_is_verified_too(s3, raw, bucket):
    body = b"<VersioningConfiguration><Status>Enabled</Status></VersioningConfiguration>"
    target = f"/{bucket}?versioning"
    wrong_hash = raw.signed("PUT", target, body=body, payload_hash=sha256(b"other").hexdigest())
    assert raw.send(wrong_hash).error == (400, "XAmzContentSHA256Mismatch")
    assert raw.call("PUT", target, {"content-md5": checksum("MD5", b"other")}, body).error == (
        400,
        "BadDigest",
    )
    assert "Status" not in s3.get_bucket_versioning(Bucket=bucket)


@both_sizes
def test_a_body_cut_short_stores_nothing(s3, raw, bucket, body):
    request = raw.signed("PUT", f"/{bucket}/key", body=body, payload_hash=UNSIGNED_PAYLOAD)
    with raw.connect() as connection:
        connection.write(request.head() + body[:-1])
        assert not connection.hang_up().startswith(b"HTTP/1.1 2")
    assert keys(s3, bucket) == []


def test_an_upload_must_state_its_length(s3, raw, bucket):
    request = raw.signed("PUT", f"/{bucket}/key")
    del request.headers["content-length"]
    assert raw.send(request).error == (411, "MissingContentLength")


def test_a_refusal_comes_instead_of_100_continue(raw, bucket):
    stranger = replace(raw, secret_key="wrong")
    request = stranger.signed("PUT", f"/{bucket}/key", {"expect": "100-continue"}, b"never sent")
    with raw.connect() as connection:
        connection.write(request.head())
        assert connection.next_status() == 403


@pytest.mark.parametrize(
    "header", ["AWS4-HMAC-SHA256", "AWS4-HMAC-SHA256 Credential=x", "AWS nocolon", "Basic eA=="]
)
def test_a_malformed_authorization_is_a_bad_request(raw, bucket, header):
    request = raw.signed("GET", f"/{bucket}")
    request.headers["authorization"] = header
    assert raw.send(request).status == 400


@pytest.mark.parametrize("sign", [-1, 1])
def test_clocks_may_differ_by_fifteen_minutes(raw, bucket, sign):
    assert raw.send(raw.signed("GET", f"/{bucket}", at=minutes_from_now(14 * sign))).status == 200
    too_far = raw.signed("GET", f"/{bucket}", at=minutes_from_now(16 * sign))
    assert raw.send(too_far).error == (403, "RequestTimeTooSkewed")


@pytest.mark.parametrize(
    ("minutes", "expires", "outcome"),
    [
        (-6 * 24 * 60, WEEK, (200, None)),
        (-2, 60, (403, "AccessDenied")),
        (60, 60, (403, "AccessDenied")),
        (0, WEEK + 1, (400, "AuthorizationQueryParametersError")),
    ],
    ids=["six-days-old", "expired", "not-yet-valid", "over-a-week"],
)
def test_a_presigned_url_holds_only_for_its_time(raw, bucket, minutes, expires, outcome):
    assert (
        raw.send(raw.presigned("GET", f"/{bucket}", expires=expires, at=minutes_from_now(minutes))).error
        == outcome
    )


@pytest.mark.parametrize("version", ["s3v4", "s3"])
def test_urls_presigned_by_boto3(server, raw, bucket, version):
    presign = server.client("s3", signature_version=version).generate_presigned_url
    names = {"Bucket": bucket, "Key": "dt=1/a+b c"}
    assert raw.call_anonymously("PUT", target_of(presign("put_object", names)), body=b"x").status == 200
    target = target_of(presign("get_object", names | {"ResponseContentType": "text/csv"}))
    reply = raw.call_anonymously("GET", target)
    assert (reply.body, reply.headers["content-type"]) == (b"x", "text/csv")
    assert raw.call_anonymously("GET", target.replace("csv", "html")).error == MISMATCH


def test_a_version_2_url_expires(server, raw, bucket):
    presign = server.client("s3", signature_version="s3").generate_presigned_url
    url = presign("get_object", {"Bucket": bucket, "Key": "key"}, ExpiresIn=-60)
    assert raw.call_anonymously("GET", target_of(url)).error == (403, "AccessDenied")


def test_version_2_signatures_in_headers(server, bucket):
    old = server.client("s3", signature_version="s3")
    old.put_object(Bucket=bucket, Key="a b+c", Body=b"x", ContentType="text/plain", Metadata={"a": "1"})
    put_in_parts(old, bucket, "parts", [b"y"])
    assert (read(old, bucket, "a b+c"), read(old, bucket, "parts")) == (b"x", b"y")
    wrong = server.client("s3", access_key=server.access_key, secret_key="wrong", signature_version="s3")
    with refused(*MISMATCH):
        wrong.delete_object(Bucket=bucket, Key="parts")


def test_botocore_signs_a_bucket_in_version_2_with_a_slash_that_it_does_not_send(server, bucket):
    assert server.client("s3", signature_version="s3").list_objects(Bucket=bucket)["Name"] == bucket
