from urllib.parse import parse_qs, urlsplit

import pytest
from urllib3 import encode_multipart_formdata

from wire.digests import checksum, etag
from wire.objects import MIB, keys, noise, read

DENIED = (403, "AccessDenied")


@pytest.fixture
def sign(server, bucket):
    """Gives the fields of a form whose policy allows exactly `fields`, and `conditions`."""

    def sign(fields=None, conditions=(), key="key", version="s3v4", expires=300):
        conditions = [*conditions, *({name: value} for name, value in (fields or {}).items())]
        s3 = server.client("s3", signature_version=version)
        return s3.generate_presigned_post(bucket, key, fields, conditions, expires)["fields"]

    return sign


def post(raw, bucket, fields, body=b"hello"):
    form, content_type = encode_multipart_formdata([*fields.items(), ("file", ("report.csv", body))])
    return raw.call_anonymously("POST", f"/{bucket}", {"content-type": content_type}, form)


@pytest.mark.parametrize("version", ["s3v4", "s3"])
@pytest.mark.parametrize("size", [0, 3 * MIB])
def test_a_form_stores_its_file(s3, raw, bucket, sign, version, size):
    fields = {"Content-Type": "text/csv", "x-amz-meta-from": "browser", "Cache-Control": "no-cache"}
    reply = post(raw, bucket, sign(fields, key="in/${filename}", version=version), noise(size))
    assert (reply.status, reply.headers["etag"]) == (204, etag(noise(size)))
    stored = s3.get_object(Bucket=bucket, Key="in/report.csv")
    assert (stored["ContentType"], stored["CacheControl"]) == ("text/csv", "no-cache")
    assert (stored["Metadata"], stored["Body"].read()) == ({"from": "browser"}, noise(size))


@pytest.mark.parametrize(("asked", "status"), [("200", 200), ("201", 201), ("418", 204)])
def test_the_form_chooses_the_status(raw, bucket, sign, asked, status):
    reply = post(raw, bucket, sign({"success_action_status": asked}))
    assert reply.status == status
    if status == 201:
        assert [reply.texts(name) for name in ("Bucket", "Key", "ETag")] == [
            [bucket],
            ["key"],
            [etag(b"hello")],
        ]


def test_the_form_may_ask_for_a_redirect(raw, bucket, sign):
    reply = post(raw, bucket, sign({"success_action_redirect": "https://app.example.com/done"}))
    location = urlsplit(reply.headers["location"])
    assert (reply.status, location.netloc, location.path) == (303, "app.example.com", "/done")
    assert parse_qs(location.query) == {"bucket": [bucket], "key": ["key"], "etag": [etag(b"hello")]}


@pytest.mark.parametrize(
    ("changes", "error"),
    [
        ({"key": "outside/key"}, DENIED),
        ({"Content-Type": "text/html"}, DENIED),
        ({"x-amz-meta-fixed": "2"}, DENIED),
        ({"x-amz-meta-unlisted": "1"}, DENIED),
        ({"acl": "public-read"}, DENIED),
        ({"x-amz-signature": "0" * 64}, (403, "SignatureDoesNotMatch")),
        ({"x-ignore-note": "anything", "key": "in/other"}, (204, None)),
    ],
    ids=lambda value: next(iter(value)) if isinstance(value, dict) else "",
)
def test_the_policy_binds_every_field(s3, raw, bucket, sign, changes, error):
    fields = sign(
        {"x-amz-meta-fixed": "1"}, [["starts-with", "$Content-Type", "image/"]], key="in/${filename}"
    )
    assert post(raw, bucket, fields | {"Content-Type": "image/png"} | changes).error == error
    assert keys(s3, bucket) == (["in/other"] if error[0] == 204 else [])


def test_a_policy_is_for_one_bucket_and_expires(s3, raw, bucket, sign):
    s3.create_bucket(Bucket=f"{bucket}-other")
    assert post(raw, f"{bucket}-other", sign()).error == DENIED
    assert post(raw, bucket, sign(expires=-60)).error == DENIED


@pytest.mark.parametrize(
    ("size", "outcome"),
    [(1, (400, "EntityTooSmall")), (2, (204, None)), (5, (204, None)), (6, (400, "EntityTooLarge"))],
)
def test_the_policy_bounds_the_size(s3, raw, bucket, sign, size, outcome):
    assert post(raw, bucket, sign(conditions=[["content-length-range", 2, 5]]), noise(size)).error == outcome
    assert keys(s3, bucket) == (["key"] if outcome[0] == 204 else [])


def test_a_form_sets_tags_and_encryption_and_its_checksum_is_verified(s3, raw, bucket, sign):
    fields = sign(
        {
            "tagging": "<Tagging><TagSet><Tag><Key>a</Key><Value>1</Value></Tag></TagSet></Tagging>",
            "x-amz-server-side-encryption": "AES256",
            "x-amz-checksum-algorithm": "SHA256",
            "x-amz-checksum-sha256": checksum("SHA256", b"hello"),
        }
    )
    assert post(raw, bucket, fields, b"other").status == 400
    assert keys(s3, bucket) == []
    assert post(raw, bucket, fields).status == 204
    assert s3.get_object_tagging(Bucket=bucket, Key="key")["TagSet"] == [{"Key": "a", "Value": "1"}]
    assert s3.head_object(Bucket=bucket, Key="key")["ServerSideEncryption"] == "AES256"


def test_an_unsigned_form_needs_a_bucket_that_anyone_may_write(s3, raw, bucket):
    assert post(raw, bucket, {"key": "key"}).error == DENIED
    s3.put_bucket_acl(Bucket=bucket, ACL="public-read-write")
    assert post(raw, bucket, {}).error == (400, "InvalidArgument")
    assert post(raw, bucket, {"key": "key", "acl": "bucket-owner-full-control"}).status == 204
    assert read(s3, bucket, "key") == b"hello"
