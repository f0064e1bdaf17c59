import pytest

from wire.digests import etag
from wire.expect import refused
from wire.objects import MIB, keys, noise, read


@pytest.mark.parametrize("size", [0, 10, MIB])
def test_a_copy_outlives_its_source(s3, bucket, size):
    body, other = noise(size), f"{bucket}-other"
    s3.create_bucket(Bucket=other)
    s3.put_object(Bucket=bucket, Key="source", Body=body)
    reply = s3.copy_object(Bucket=other, Key="copy", CopySource=f"{bucket}/source")
    assert reply["CopyObjectResult"]["ETag"] == etag(body)
    s3.delete_object(Bucket=bucket, Key="source")
    s3.delete_bucket(Bucket=bucket)
    assert read(s3, other, "copy") == body


@pytest.mark.parametrize(
    ("directive", "expected"),
    [({}, ("text/old", {"old": "1"})), ({"MetadataDirective": "REPLACE"}, ("text/new", {"new": "2"}))],
)
def test_the_directive_decides_whose_metadata_a_copy_has(s3, bucket, directive, expected):
    s3.put_object(Bucket=bucket, Key="source", Body=b"x", ContentType="text/old", Metadata={"old": "1"})
    new = {"ContentType": "text/new", "Metadata": {"new": "2"}}
    s3.copy_object(Bucket=bucket, Key="copy", CopySource=f"{bucket}/source", **new, **directive)
    head = s3.head_object(Bucket=bucket, Key="copy")
    assert (head["ContentType"], head["Metadata"]) == expected


@pytest.mark.parametrize("size", [10, MIB])
def test_a_copy_onto_itself_must_change_something_and_keeps_the_bytes(s3, bucket, size):
    body, onto_itself = noise(size), {"Bucket": bucket, "Key": "key", "CopySource": f"{bucket}/key"}
    s3.put_object(Bucket=bucket, Key="key", Body=body, Metadata={"mtime": "1"})
    with refused(400, "InvalidRequest"):
        s3.copy_object(**onto_itself)
    s3.copy_object(**onto_itself, MetadataDirective="REPLACE", Metadata={"mtime": "2"})
    reply = s3.get_object(Bucket=bucket, Key="key")
    assert (reply["Body"].read(), reply["ETag"], reply["Metadata"]) == (body, etag(body), {"mtime": "2"})


@pytest.mark.parametrize(
    ("source", "extra", "error"),
    [
        ("{bucket}/missing", {}, (404, "NoSuchKey")),
        ("never-created/source", {}, (404, "NoSuchBucket")),
        ("{bucket}", {}, (400, "InvalidArgument")),
        ("/{bucket}/source", {"x-amz-metadata-directive": "MERGE"}, (400, "InvalidArgument")),
    ],
)
def test_a_bad_copy_stores_nothing(s3, raw, bucket, source, extra, error):
    s3.put_object(Bucket=bucket, Key="source", Body=b"x")
    headers = {"x-amz-copy-source": source.format(bucket=bucket), **extra}
    assert raw.call("PUT", f"/{bucket}/copy", headers).error == error
    assert keys(s3, bucket) == ["source"]
