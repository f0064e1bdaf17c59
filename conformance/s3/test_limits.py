from concurrent.futures import ThreadPoolExecutor

import pytest

from wire.expect import refused
from wire.objects import MIB, MIN_PART, Upload, keys, noise, put_in_parts, read
from wire.signing import UNSIGNED_PAYLOAD


@pytest.mark.parametrize("longest", ["k" * 1024, "\u00e6" * 512], ids=["ascii", "two-byte"])
def test_a_key_has_at_most_1024_bytes(s3, bucket, longest):
    s3.put_object(Bucket=bucket, Key=longest, Body=b"x")
    with refused(400, "KeyTooLongError"):
        s3.put_object(Bucket=bucket, Key=longest + "k", Body=b"x")
    assert keys(s3, bucket) == [longest]


def test_a_key_must_be_utf8(raw, bucket):
    assert raw.call("PUT", f"/{bucket}/%FF%FE").error == (400, "InvalidURI")


@pytest.mark.parametrize("operation", ["put_object", "create_multipart_upload"])
def test_user_metadata_has_at_most_two_kilobytes(s3, bucket, operation):
    write = getattr(s3, operation)
    write(Bucket=bucket, Key="key", Metadata={"a": "v" * 1000, "b": "v" * 1000})
    with refused(400, "MetadataTooLarge"):
        write(Bucket=bucket, Key="key", Metadata={"a": "v" * 1024, "b": "v" * 1024})


def test_part_numbers_run_from_1_to_10000(s3, bucket):
    upload = Upload(s3, bucket, "key")
    for number in (0, 10_001):
        with refused(400, "InvalidArgument"):
            upload.add(b"x", number)
    upload.add(b"last", 10_000)
    upload.complete()
    assert read(s3, bucket, "key") == b"last"


def test_every_part_but_the_last_has_at_least_5_mib(s3, bucket):
    with refused(400, "EntityTooSmall"):
        put_in_parts(s3, bucket, "key", [noise(MIN_PART - 1), b"x"])


@pytest.mark.parametrize("query", ["", "?partNumber=1&uploadId={UploadId}"], ids=["object", "part"])
def test_a_body_over_5_gib_is_refused_before_it_is_sent(s3, raw, bucket, query):
    target = f"/{bucket}/key" + query.format(**Upload(s3, bucket, "key").names)
    headers = {"content-length": str(5 * 1024 * MIB + 1), "expect": "100-continue"}
    assert raw.send(raw.signed("PUT", target, headers, payload_hash=UNSIGNED_PAYLOAD)).error == (
        400,
        "EntityTooLarge",
    )


def test_a_listing_and_a_batch_delete_hold_at_most_1000_keys(s3, raw, bucket):
    names = [f"{number:04}" for number in range(1001)]
    with ThreadPoolExecutor(16) as pool:
        assert set(pool.map(lambda name: raw.call("PUT", f"/{bucket}/{name}").status, names)) == {200}
    page = s3.list_objects_v2(Bucket=bucket, MaxKeys=5000)
    assert (page["KeyCount"], page["IsTruncated"]) == (1000, True)
    objects = [{"Key": name} for name in names]
    with refused(400, "MalformedXML"):
        s3.delete_objects(Bucket=bucket, Delete={"Objects": objects})
    s3.delete_objects(Bucket=bucket, Delete={"Objects": objects[:1000]})
    assert keys(s3, bucket) == ["1000"]


@pytest.mark.parametrize(
    "body", [b"not xml", b"<VersioningConfiguration>", b"<Other/>", b"<a>" * 20_000], ids=len
)
def test_broken_xml_is_refused(raw, bucket, body):
    assert raw.call("PUT", f"/{bucket}?versioning", body=body).error == (400, "MalformedXML")
