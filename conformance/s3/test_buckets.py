from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from wire.expect import refused, status_of
from wire.objects import keys, read


def test_a_bucket_is_created_found_and_deleted(s3, bucket):
    name = f"{bucket}.dotted"
    assert s3.create_bucket(Bucket=name)["Location"] == f"/{name}"
    assert s3.head_bucket(Bucket=name)["BucketRegion"] == "us-east-1"
    assert s3.get_bucket_location(Bucket=name)["LocationConstraint"] is None
    [listed] = s3.list_buckets(Prefix=name)["Buckets"]
    assert abs(listed["CreationDate"] - datetime.now(UTC)) < timedelta(minutes=1)
    assert status_of(s3.delete_bucket, Bucket=name) == 204
    assert status_of(s3.head_bucket, Bucket=name) == 404


@pytest.mark.parametrize(
    "name", ["ab", "a" * 64, "Capital", "under_score", "-dash", "dash-", "two..dots", "10.1.2.3", "xn--puny"]
)
def test_an_invalid_name_is_refused(raw, name):
    assert raw.call("PUT", f"/{name}").error == (400, "InvalidBucketName")


def test_creating_ones_own_bucket_again_succeeds_in_us_east_1(s3, bucket):
    s3.put_object(Bucket=bucket, Key="kept", Body=b"x")
    assert status_of(s3.create_bucket, Bucket=bucket) == 200
    assert keys(s3, bucket) == ["kept"]


@pytest.mark.parametrize(
    ("method", "rest"),
    [
        ("GET", ""),
        ("GET", "?list-type=2"),
        ("GET", "?versions"),
        ("GET", "?uploads"),
        ("GET", "?location"),
        ("GET", "?tagging"),
        ("DELETE", ""),
        ("GET", "/key"),
        ("PUT", "/key"),
        ("DELETE", "/key"),
        ("POST", "/key?uploads"),
    ],
)
def test_a_missing_bucket_is_named_as_the_cause(raw, method, rest):
    assert raw.call(method, f"/never-created{rest}").error == (404, "NoSuchBucket")


def test_a_bucket_with_objects_cannot_be_deleted(s3, bucket):
    s3.put_object(Bucket=bucket, Key="key", Body=b"x")
    with refused(409, "BucketNotEmpty"):
        s3.delete_bucket(Bucket=bucket)
    s3.delete_object(Bucket=bucket, Key="key")
    assert status_of(s3.delete_bucket, Bucket=bucket) == 204


def test_a_bucket_made_again_inherits_nothing(s3, versioned):
    s3.put_bucket_tagging(Bucket=versioned, Tagging={"TagSet": [{"Key": "a", "Value": "b"}]})
    s3.create_multipart_upload(Bucket=versioned, Key="unfinished")
    s3.delete_bucket(Bucket=versioned)
    s3.create_bucket(Bucket=versioned)
    assert "Status" not in s3.get_bucket_versioning(Bucket=versioned)
    assert "Uploads" not in s3.list_multipart_uploads(Bucket=versioned)
    with refused(404, "NoSuchTagSet"):
        s3.get_bucket_tagging(Bucket=versioned)


def test_a_put_and_the_deletion_of_its_bucket_never_both_succeed(raw, bucket):
    with ThreadPoolExecutor(2) as pool:
        for attempt in range(20):
            path = f"/{bucket}-{attempt}"
            assert raw.call("PUT", path).status == 200
            race = [raw.signed("PUT", f"{path}/key", body=b"x"), raw.signed("DELETE", path)]
            assert [reply.status for reply in pool.map(raw.send, race)] in ([200, 409], [404, 204])


def test_list_buckets_pages_in_name_order(s3, bucket):
    names = [f"{bucket}-{letter}" for letter in "abcde"]
    for name in reversed(names):
        s3.create_bucket(Bucket=name)
    pages = list(
        s3.get_paginator("list_buckets").paginate(Prefix=f"{bucket}-", PaginationConfig={"PageSize": 2})
    )
    assert [[each["Name"] for each in page["Buckets"]] for page in pages] == [
        names[:2],
        names[2:4],
        names[4:],
    ]
    assert pages[0]["Prefix"] == f"{bucket}-"
    assert pages[0]["Buckets"][0]["BucketRegion"] == "us-east-1"
    assert pages[0]["Owner"]["DisplayName"] == "root"


@pytest.mark.parametrize("count", [0, 10_001])
def test_max_buckets_is_bounded(raw, count):
    assert raw.call("GET", f"/?max-buckets={count}").error == (400, "InvalidArgument")


def test_buckets_named_like_other_routes_are_ordinary(new_server):
    s3 = new_server().client("s3")
    for name in ["iceberg", "tables", "buckets", "namespaces"]:
        s3.create_bucket(Bucket=name)
        s3.put_object(Bucket=name, Key="v1/config", Body=name.encode())
        assert read(s3, name, "v1/config") == name.encode()
        assert keys(s3, name) == ["v1/config"]


def test_each_answer_has_its_own_request_id(raw, bucket):
    found, missing = raw.call("GET", f"/{bucket}"), raw.call("GET", f"/{bucket}/missing")
    assert found.headers["x-amz-request-id"]
    assert missing.headers["x-amz-request-id"] not in (None, found.headers["x-amz-request-id"])
    assert missing.headers["content-type"] == "application/xml"
    assert missing.texts("Message")[0]
